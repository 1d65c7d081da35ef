"""The model of Liu, Liao and Carin (2007): logistic tasks at their most probable parameters."""

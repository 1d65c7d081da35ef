"""The methods, the teacher and the baseline of Chhabra and Jacobs (2008)."""

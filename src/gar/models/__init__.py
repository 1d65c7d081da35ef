"""What trials teach: models of a plant, which compete by how well they predict."""

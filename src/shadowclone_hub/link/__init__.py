"""What both ends of a link share."""

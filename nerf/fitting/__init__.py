"""What every kind of field is trained from: its frame, its rays and its budget."""

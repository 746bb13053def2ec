"""What a terminal shows: tables, JSON Lines, notes and progress."""

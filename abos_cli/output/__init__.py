"""What a user sees: tables, JSON Lines, sheets, reports and hand-overs."""

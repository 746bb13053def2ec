"""What leaves a store for people to look at: sheets, reports and exports."""

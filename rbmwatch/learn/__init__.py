"""What an asset learns, and when: labelled periods, habits, drift and the schedule."""

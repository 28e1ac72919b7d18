"""Tracks and their audio features, from Spotify's Web API, ReccoBeats and exported files."""

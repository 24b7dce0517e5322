"""The meter that has NFStream count and name flows, in a supervised process."""

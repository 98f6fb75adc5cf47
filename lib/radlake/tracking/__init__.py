"""Logging to MLflow. No other package imports it."""

"""The HTTP service for real volunteers, its pages and its journal."""

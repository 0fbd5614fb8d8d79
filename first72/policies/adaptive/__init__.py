"""The adaptive policy: each task goes where it adds the most expected right pins."""

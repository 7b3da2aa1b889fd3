"""The machine: cores, memory, jobs and progress bars."""

"""What a deployed stack is doing now, for `rayform status` and `rayform logs`."""

"""The rules that hold on every target. Each target has further rules beside its own plan."""

"""The programs of sandq's users: `sandq`, the Python SDK and a browser."""

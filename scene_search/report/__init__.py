"""What people look at: result folders, pages and overlays."""

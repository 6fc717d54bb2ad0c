"""What the tests stand on: real servers, a project folder, and an independent calculation."""

"""What the tests share: models, servers, and ways to run trtq."""

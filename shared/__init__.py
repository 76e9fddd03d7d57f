"""Values and pure logic, shared by every other part of trtq."""

VERSION = "0.1.0"

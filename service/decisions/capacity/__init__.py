"""`trtq capacity`: how many requests a second one GPU answers within a limit."""

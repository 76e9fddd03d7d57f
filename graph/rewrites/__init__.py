"""Passes that may make a graph faster. Whether one does is measured, by `trtq optimize`.

Each matches by structure, in the main graph. It adds new nodes and hands them the readers of the
old result. The pipeline then removes what nothing reads, so a tensor that has other readers stays.
"""

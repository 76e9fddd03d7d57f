"""Reports, exports and the dashboard."""

from trtq.client.running import Running


class Reporting(Running):
    pass

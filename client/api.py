"""`Client`, put together from its topics."""

from trtq.client.methods.admin import AdminMethods
from trtq.client.methods.decisions import DecisionMethods
from trtq.client.methods.host import HostMethods
from trtq.client.methods.runs import RunMethods
from trtq.client.methods.shipping import ShippingMethods
from trtq.client.methods.suites import SuiteMethods


class Client(RunMethods, ShippingMethods, DecisionMethods, SuiteMethods, HostMethods, AdminMethods):
    """Does all that the `trtq` command does, and returns typed results."""

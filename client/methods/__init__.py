"""The methods of `Client`, by topic.

Each says with a decorator from `routes` how it works through a server. Its signature is then its
request over HTTP, and the server answers that request by calling the same method. One with no
decorator only calls others.

Every command imports these modules, so a method imports what only it needs when it is called.
"""

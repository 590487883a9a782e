"""`pseudor2 bounds`."""

import click

bounds = click.Group("bounds")

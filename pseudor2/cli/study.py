"""`pseudor2 study`."""

import click

study = click.Group("study")

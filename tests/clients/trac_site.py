"""Serves a Trac with four synthetic tickets on loopback, and prints its address."""

import sys
from datetime import datetime
from wsgiref.simple_server import WSGIRequestHandler, make_server

from trac.env import Environment
from trac.ticket.model import Ticket
from trac.util.datefmt import utc
from trac.web.main import dispatch_request

path, culprit = sys.argv[1:]
env = Environment(path, create=True, options=[("trac", "database", "sqlite:db/trac.db")])


def report(day, summary, description):
    ticket = Ticket(env)
    ticket.populate(
        {
            "summary": summary,
            "description": description,
            "reporter": "reporter",
            "status": "new",
            "type": "defect",
            "component": "Parser",
        }
    )
    ticket.insert(datetime(2024, 3, day, tzinfo=utc))
    return ticket


def save(ticket, day, hour, author, comment, **fields):
    ticket.populate(fields)
    ticket.save_changes(author, comment, datetime(2024, 3, day, hour, tzinfo=utc))


parser = report(1, "Add a parser", "Please parse text.")
save(parser, 1, 1, "triager", "", keywords="easy")
verdict = 'Accepted if `a < b & c`.\n{{{\nif x:\n    print("<ul>")\n}}}'
save(parser, 1, 2, "triager", verdict, status="closed", resolution="fixed")
splitter = report(1, "Add a splitter", "Please split text.")
save(splitter, 20, 0, "triager", "", description="Please split text. It broke the caller.")
crash = report(3, 'Crash on "None", déjà vu', "It raises,\r\nevery time.")
save(crash, 3, 1, "user", " * on Linux\n * on macOS")
report(4, "The caller fails", f"Regression in {culprit}.")


def application(environ, start_response):
    environ["trac.env_path"] = path
    return dispatch_request(environ, start_response)


class Quiet(WSGIRequestHandler):
    def log_message(self, *_):
        pass


server = make_server("127.0.0.1", 0, application, handler_class=Quiet)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()

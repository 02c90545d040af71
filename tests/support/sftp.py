"""An SFTP server that reads this machine's files for one user, made of paramiko's parts."""

import contextlib
import os
import socket
import threading
import uuid

import paramiko


class _Login(paramiko.ServerInterface):
    def __init__(self, password):
        self._password, self.answers = password, threading.Event()
        self.answers.set()

    def check_auth_password(self, username, password):
        return paramiko.AUTH_SUCCESSFUL if password == self._password else paramiko.AUTH_FAILED

    def check_channel_request(self, kind, number):
        return paramiko.OPEN_SUCCEEDED


class _Files(paramiko.SFTPServerInterface):
    def __init__(self, login):
        self._answers = login.answers

    def stat(self, path):
        self._answers.wait()
        if not os.path.exists(path):
            return paramiko.SFTP_NO_SUCH_FILE
        return paramiko.SFTPAttributes.from_stat(os.stat(path), os.path.basename(path))

    def list_folder(self, path):
        return [self.stat(os.path.join(path, name)) for name in os.listdir(path)]

    def open(self, path, flags, attributes):
        if self.stat(path) == paramiko.SFTP_NO_SUCH_FILE:
            return paramiko.SFTP_NO_SUCH_FILE
        handle = paramiko.SFTPHandle()
        handle.readfile = open(path, "rb")  # noqa: SIM115
        return handle


class Server:
    def __init__(self):
        self._listener, self._sessions = socket.create_server(("127.0.0.1", 0)), []
        self._key = paramiko.ECDSAKey.generate()
        self.options = {"username": "me", "password": uuid.uuid4().hex, "look_for_keys": False, "allow_agent": False}
        self.options["host_key_policy"] = paramiko.AutoAddPolicy()
        threading.Thread(target=self._serve, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.hang_up()

    def url(self, path):
        return f"sftp://127.0.0.1:{self._listener.getsockname()[1]}{path}"

    def hang_up(self):
        for transport, login in self._sessions:
            transport.close()
            login.answers.set()

    def stall(self):
        """The connections that are open now answer no more."""
        for _, login in self._sessions:
            login.answers.clear()

    def _serve(self):
        with contextlib.suppress(OSError):
            while True:
                connection = self._listener.accept()[0]
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                transport, login = paramiko.Transport(connection), _Login(self.options["password"])
                transport.add_server_key(self._key)
                transport.set_subsystem_handler("sftp", paramiko.SFTPServer, _Files)
                self._sessions.append((transport, login))
                transport.start_server(threading.Event(), login)

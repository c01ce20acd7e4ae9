import signal

# A time limit or pre-emption sends the first, some seconds before the kill. The second is Ctrl-C.
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)

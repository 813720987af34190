"""Drive a console through the same messages that a browser sends."""

import numpy as np


def send(console, **message):
    console.viewer._handle_custom_msg(message, [])


def side(console, number=-1):
    return console.viewer.screen["sides"][number]


def scene(console, number=-1):
    return side(console, number)["scene"]


def click(console, mark):
    send(console, **mark.get("click") or {"type": "pin", "pin": mark["pin"]})


def values(column):
    return (
        column
        if isinstance(column, list)
        else np.frombuffer(column["bytes"], column["dtype"]).tolist()
    )


def upload(uploader, files):
    """Send each piece that the kernel asks for, until it says that it is done."""
    asked, contents = [], [*files.values()]
    uploader.send = asked.append
    listed = [{"name": name, "size": len(data)} for name, data in files.items()]
    uploader._handle_custom_msg({"upload": 1, "files": listed}, [])
    while piece := asked[-1].get("piece"):
        data = contents[piece["file"]][piece["start"] : piece["stop"]]
        uploader._handle_custom_msg({"upload": 1}, [data])
    assert asked[-1]["done"]

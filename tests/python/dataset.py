"""What a DataLoader's spawned workers import."""

import os

import fsspec


class Samples:
    """Reads each sample in three ways, through what the parent has already used."""

    def __init__(self, peer, count):
        self.peer, self.count = peer, count
        self.file = peer.open("bytes")
        self.files = fsspec.filesystem("dmafs")
        self[0]

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        self.file.seek(index)
        by_url = self.files.cat_file(f"dmafs://{self.peer.address}/bytes", index, index + 1)
        return (self.file.read(1)[0], by_url[0], self.peer.load_array(f"samples/{index}")[0],
                os.getpid())

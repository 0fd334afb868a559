"""A bare repository as the origin of a desk's repository."""


class Origin:
    def __init__(self, own_node, name="origin.git"):
        self.own_node = own_node
        self.path = own_node.owner.folder / name
        own_node.git("init", "-q", "--bare", self.path)
        own_node.git("remote", "add", "origin", self.path)
        own_node.git("push", "-q", "-u", "origin", "main")

    def git(self, *arguments, **options):
        return self.own_node.owner.git(self.path, *arguments, **options)

    def branches(self):
        return self.git("for-each-ref", "--format=%(refname:short)").split()

    def files(self, branch):
        return set(self.git("ls-tree", "-r", "--name-only", branch).split())

    def history(self):
        """Every message and every patch that its branches reach."""
        return self.git("log", "--all", "-p", "-m", "--text")

    def every_object(self):
        return self.git("cat-file", "--batch", "--batch-all-objects")

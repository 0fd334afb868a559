"""A bare repository as the origin of a desk's repository."""


class Origin:
    def __init__(self, desk, name="origin.git"):
        self.desk = desk
        self.path = desk.owner.folder / name
        desk.git("init", "-q", "--bare", self.path)
        desk.git("remote", "add", "origin", self.path)
        desk.git("push", "-q", "-u", "origin", "main")

    def git(self, *arguments, **options):
        return self.desk.owner.git(self.path, *arguments, **options)

    def branches(self):
        return self.git("for-each-ref", "--format=%(refname:short)").split()

    def files(self, branch):
        return set(self.git("ls-tree", "-r", "--name-only", branch).split())

    def history(self):
        """Every message and every patch that its branches reach."""
        return self.git("log", "--all", "-p", "-m", "--text")

    def every_object(self):
        return self.git("cat-file", "--batch", "--batch-all-objects")

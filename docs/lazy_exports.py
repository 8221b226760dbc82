"""Tell the API reference which names are public in a package that loads them lazily."""

import griffe


class LazyExports(griffe.Extension):
    """`__all__` is computed there, so take the names that `__init__.pyi` imports."""

    def on_package(self, *, pkg, **kwargs):
        pkg.exports = [
            name
            for name, member in pkg.members.items()
            if member.is_alias and member.target_path.startswith(f"{pkg.path}.")
        ]

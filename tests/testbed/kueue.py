"""Upstream's Kueue: its program as an image under the released name, and its chart."""

import shutil

from tools import images, toolchain


def image():
    program = toolchain.kueue()
    name = f"registry.k8s.io/kueue/kueue:v{toolchain.go_version('kueue', toolchain.KUEUE_MODULE)}"

    def build(folder):
        (folder / "root").mkdir(parents=True)
        shutil.copy(program, folder / "root/manager")
        images.archive(folder, {name: {"User": "65532", "Entrypoint": ["/manager"]}})

    return toolchain.cached(f"{program.parent.name}-image", build) / "image.tar"

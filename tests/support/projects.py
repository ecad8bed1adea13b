"""Sessions that run in folders of their own, and so are different projects."""


async def session_in(rig, project, *bridges, **options):
    """Open a session in the project's folder. It is named after that folder."""
    usual = rig.project
    rig.project = usual.parent / project
    rig.project.mkdir(exist_ok=True)
    try:
        return await rig.session(*(bridges or ["chat"]), **options)
    finally:
        rig.project = usual

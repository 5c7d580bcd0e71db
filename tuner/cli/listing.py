from tuner.cli import options
from tuner.cli.output import Printer
from tuner.errors import BadInput


def command(
    kernel: options.OptionalKernel = None,
    workspace: options.Workspace = options.HERE,
    as_json: options.Json = False,
) -> None:
    """List the kernels, or one kernel's knobs and presets."""
    from tuner.doors.program.capture_folder import is_capture
    from tuner.doors.template.catalog import NoSuchKernel, builtin_kernels, load_kernel
    from tuner.model.tunable import Tunable

    printer = Printer(as_json)
    if kernel is None:
        kernels = builtin_kernels()
        printer.table(list(kernels.items()), "<<")
        printer.document([{"name": name, "description": text} for name, text in kernels.items()])
        return
    try:
        if is_capture(kernel):
            raise BadInput(f"{kernel} is a capture, with no knobs to list.")
        found: Tunable = load_kernel(kernel)
    except NoSuchKernel:
        from tuner.api import choose  # It takes longer to load than a listing does to make.
        from tuner.workspace import Workspace

        found = choose.tunable(kernel, Workspace.at(workspace))
    problem, space = found.problem().label(found.dimensions), found.space
    if found.size_rules:
        space = space.narrow({}, found.rules_at(found.problem()))
    printer.line(f"{found.name}: {found.description}\n{space.size} variants. Default problem: {problem}\n\nKnobs")
    for knob in found.space.knobs:
        values = " ".join(f"[{value}]" if value == knob.default else str(value) for value in found.space.offered(knob))
        printer.line(f"  {knob.name}: {values}" + (f"  (when {knob.when.text})" if knob.when else ""))
        if knob.help:
            printer.line(f"      {knob.help}")
    printer.line("\nPresets")
    for name, preset in found.presets.items():
        printer.line(f"  {name}: {preset.description}\n      {preset.variant}")
    tagged = {name: found.space.narrow({}, [tag.rule]).count for name, tag in found.tags.items()}
    if tagged:
        printer.line("\nTags")
    for name, tag in found.tags.items():
        printer.line(f"  {name}: {tagged[name]:,} variants. {' '.join(tag.help.split())}")
    if found.requirements:
        printer.line("\nRequirements")
    for one in found.requirements:
        printer.line(f"  {one.when.text if one.when.names else 'all'}: {one.needs}, because {one.because}")
    printer.document(
        {
            "name": found.name,
            "knobs": {knob.name: found.space.offered(knob) for knob in found.space.knobs},
            "presets": {name: str(preset.variant) for name, preset in found.presets.items()},
            "variants": space.count,
            "estimated": not space.counted,
            "tags": tagged,
            "default": str(found.default),
            "problem": found.problem().values,
        }
    )

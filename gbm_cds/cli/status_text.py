"""The store's state as text for a terminal."""

from typing import Any


def format_overview(site: dict[str, Any]) -> str:
    lines = [line for study in site["studies"] for line in _format_study_summary(study)] or [
        "No study has arrived yet."
    ]
    lines.append("")
    for entry in site["outbox"]:
        error = f" Last error: {entry['error']}" if entry["error"] else ""
        lines.append(f"{entry['files']} files are waiting for {entry['destination']}.{error}")
    lines += ["Delivery is paused."] if site["paused"] else [] if site["outbox"] else ["Nothing is waiting to be sent."]
    lines.append(f"Last HL7 message: {site['last_message_at'] or 'none'}. Free disk: {site['free_gb']:.1f} GB.")
    return sanitize_lines(lines)


def format_study(study: dict[str, Any]) -> str:
    timeline = [
        f"  {event['at']}  {event['text']}{event['actor'] and ' By ' + event['actor']}" for event in study["timeline"]
    ]
    return sanitize_lines([*_format_study_summary(study), "", *timeline, "", *study["summary"].splitlines()]).rstrip()


def _format_study_summary(study: dict[str, Any]) -> list[str]:
    title = f"{study['state']:<10} patient {study['patient_id']}, {study['study_date']}, accession {study['accession']}"
    return [title, f"{'':<10} {study['study_uid']}", f"{'':<10} {study['reason']}"]


def sanitize_lines(lines: list[str]) -> str:
    """Join `lines`, replacing control characters, which a terminal would interpret as commands."""
    return "\n".join("".join(character if character.isprintable() else "?" for character in line) for line in lines)

"""The live service: the same results as `simulate`, nothing lost in a kill, and its speed.

    python -m benchmarks.live same|kills|speed|large [--scale 1] [--reference CHECKOUT]

Every server is started here, on this machine. `speed` needs a quiet one, and about five minutes. `large` times the
coordinator's calls at 100,000 photos, and volunteers' calls beside those of the release in CHECKOUT.
"""

import argparse
import asyncio
import json
import os
import random
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from itertools import batched, count
from multiprocessing import Process
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import uvicorn
from fastapi import FastAPI
from fastapi.responses import JSONResponse
from scipy import stats

import first72
from benchmarks.serving import ApiClient, HttpPlatform, run_crowd, score_pins, serve_in_subprocess, serve_in_thread
from first72.files.activation import read_activation
from first72.live.posting import post_photos
from first72.live.schemas import NewPhoto
from first72.live.server import open_listener, tune_process
from first72.live.startup import open_service

VOLUNTEER_COUNT, ANSWERS_PER_SECOND, SATURATING_CONNECTION_COUNT = 1000, 50, 32
CAPTION_WORDS = [
    "flooded",
    "street",
    "bridge",
    "roof",
    "family",
    "school",
    "water",
    "rising",
    "near",
    "the",
    "old",
    "market",
    "collapsed",
    "road",
]
SPEED_OPTION = ("--speed", 600)  # so that a policy which plans by the hour does so within seconds


class RawHttpConnection:
    """A minimal HTTP client, which leaves the CPU to the server. It appends each latency to `latencies`."""

    def __init__(self, url, key, latencies=None):
        self.address, self.key, self.latencies, self.stream = urlsplit(url), key, latencies, None

    async def call_api(self, path, body=None):
        started, content = time.perf_counter(), b"" if body is None else json.dumps(body).encode()
        self.stream = self.stream or await asyncio.open_connection(self.address.hostname, self.address.port)
        reader, writer = self.stream
        head = (
            f"{'GET' if body is None else 'POST'} /api/{path} HTTP/1.1\r\nHost: here\r\nContent-Type: application/json"
        )
        writer.write(
            f"{head}\r\nAuthorization: Bearer {self.key}\r\nContent-Length: {len(content)}\r\n\r\n".encode() + content
        )
        head = await reader.readuntil(b"\r\n\r\n")
        response = await reader.readexactly(int(head.partition(b"content-length: ")[2].partition(b"\r")[0] or 0))
        assert head.startswith(b"HTTP/1.1 20"), (head, response)
        if self.latencies is not None:
            self.latencies.append(time.perf_counter() - started)
        return response if ".geojson" in path else json.loads(response or "null")


def get_true_position(photo):
    """Return the true position of the photo id `photo`, or a random one for None."""
    rng = random.Random(photo)
    return {"lat": 41 + rng.random() / 2, "lon": 19 + rng.random() / 2}


def make_caption(number):
    return " ".join(random.Random(number).choices(CAPTION_WORDS, k=12))


def draw_click(photo):
    """Return a noisy click for `photo`; one in ten is a blunder."""
    return {
        axis: random.gauss(at, 0.004)
        for axis, at in get_true_position(photo if random.random() < 0.9 else None).items()
    }


def populate_activation(directory, photo_count, answer_count):
    """Create an activation in `directory` with `photo_count` photos and `answer_count` answers. Return the tokens."""
    service = open_service(directory)
    with closing(service.journal):
        platform = service.platform
        post_photos(
            platform,
            [NewPhoto(photo=str(n), **{} if n % 100 else get_true_position(str(n))) for n in range(photo_count)],
        )  # 1 % known
        tokens, assignments = [platform.register_volunteer(None, None)[1] for _ in range(VOLUNTEER_COUNT)], {}
        for round_index in range(answer_count + VOLUNTEER_COUNT * bool(answer_count)):
            platform.advance_clock(24 * round_index / answer_count)
            if assignment := assignments.get(volunteer := round_index % VOLUNTEER_COUNT + 1):
                platform.submit_answer(volunteer, assignment[0], tuple(draw_click(assignment[1].photo).values()))
            assignments[volunteer] = platform.request_task(volunteer)
        platform.commit_events()
    return tokens


def populate_estimates(directory, estimate_count):
    """Create an activation in `directory` with `estimate_count` photos, each with one click that releases no pin."""
    service = open_service(directory)
    with closing(service.journal):
        platform, photo_ids = service.platform, [f"estimated-{n}" for n in range(estimate_count)]
        post_photos(platform, [NewPhoto(photo=photo_id, priority=0) for photo_id in photo_ids])
        with platform.dispatcher.recalling():
            for batch in batched(photo_ids, 100, strict=False):
                volunteer, _ = platform.register_volunteer(None, None)
                for photo_id in batch:
                    platform.record_event("task", photo_id, volunteer)
                    platform.record_event("answer", photo_id, volunteer, tuple(draw_click(photo_id).values()))
        platform.commit_events()


async def answer_tasks(connection, round_count, pause_seconds=0.0, acknowledged=None):
    """Answer `round_count` tasks over `connection`, `pause_seconds` apart, adding each to `acknowledged`."""
    await asyncio.sleep(random.random() * pause_seconds)
    for round_index in range(round_count):
        if round_index and pause_seconds:
            await asyncio.sleep(pause_seconds)
        if task := await connection.call_api("task", {}):
            answer = {"task": task["task"], **draw_click(task["photo"])}
            connection.last_answer = answer
            await connection.call_api("answer", answer)
            if acknowledged is not None:
                acknowledged.add((task["photo"], answer["lat"]))


def poll_dashboard(url, key, with_forecast):
    """Poll `url` with `key` as a coordinator's page does, and fetch the pin feed every ten seconds."""
    page, cursor = ApiClient(url, {}), ""
    for round_index in range(1000):
        cursor = page.fetch_json(key, f"status?pins={cursor}")["pin_changes"]["cursor"]
        for path in ("volunteers", "pins.geojson", "forecast")[: 2 + with_forecast] if round_index % 3 == 0 else ():
            page.call_api(key, path).raise_for_status()
        time.sleep(3)


async def measure_latency(server, tokens, round_count, with_forecast):
    """Return a summary of the latency of `server` while `tokens` answer at `ANSWERS_PER_SECOND`."""
    latencies, pause_seconds = [], len(tokens) / ANSWERS_PER_SECOND
    (
        watcher := Process(target=poll_dashboard, args=(server.url, server.coordinator_key, with_forecast), daemon=True)
    ).start()
    await asyncio.gather(
        *(answer_tasks(RawHttpConnection(server.url, token, latencies), round_count, pause_seconds) for token in tokens)
    )
    assert watcher.is_alive()
    watcher.kill()
    median, slow, worst = np.percentile(latencies, [50, 99, 100]) * 1000
    return f"{len(latencies):,} responses, median {median:.1f} ms, 99 % within {slow:.1f} ms, worst {worst:.0f} ms"


async def time_workers(workers):
    """Return the seconds that the coroutines `workers` take when run concurrently."""
    started = time.perf_counter()
    await asyncio.gather(*workers)
    return time.perf_counter() - started


def serve_baseline(directory):
    """Serve the baseline: FastAPI endpoints that commit one row, as durably as the journal does, and read one page."""
    app, database = FastAPI(), sqlite3.connect(directory / "bare.sqlite")
    database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE answers (lat, lon)")

    @app.post("/api/answer")
    async def insert_row(body: dict[str, float]):
        with database:
            database.execute("INSERT INTO answers VALUES (:lat, :lon)", body)
        return {}

    @app.get("/api/photos")
    async def read_page():
        rows = database.execute("SELECT * FROM photos ORDER BY rowid DESC LIMIT 50")
        return JSONResponse([dict(zip(("photo", "text"), row, strict=True)) for row in rows])

    with database:
        database.execute("CREATE TABLE photos (photo, text)")
        database.executemany("INSERT INTO photos VALUES (?, ?)", ((n, make_caption(n)) for n in range(100_000)))
    listener, url = open_listener("127.0.0.1", 0)
    print(url, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


def measure_speed(directory, scale):
    """Print throughput, restart time and latency for activations in `directory`, sized by `scale`."""
    round_count, tokens = int(300 * scale), populate_activation(directory / "new", 40_000, 0)

    async def commit_rows(connection):
        for _ in range(round_count):
            await connection.call_api("answer", draw_click("0"))

    command = [sys.executable, "-m", "benchmarks.live", "bare", "--directory", directory]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process,
        serve_in_subprocess(directory / "new", *SPEED_OPTION) as server,
    ):
        try:
            url, ratios = process.stdout.readline().strip(), []
            for _ in range(3):
                sampled = random.sample(tokens, SATURATING_CONNECTION_COUNT)
                baseline_seconds = asyncio.run(time_workers([commit_rows(RawHttpConnection(url, "")) for _ in sampled]))
                service_seconds = asyncio.run(
                    time_workers([answer_tasks(RawHttpConnection(server.url, token), round_count) for token in sampled])
                )
                ratios.append((baseline_seconds / service_seconds, round_count * len(sampled) / service_seconds))
            status = asyncio.run(RawHttpConnection(server.url, server.coordinator_key).call_api("status"))
            assert status["answers"] == 3 * round_count * len(sampled), "some were given no task"
        finally:
            process.kill()
    ratio, rate = sorted(ratios)[1]
    print(
        f"Flat out: {rate:,.0f} answers a second, each with its task, which is {ratio:.2f} of the bare endpoint's rows"
    )

    tokens = populate_activation(directory / "large", int(120_000 * scale), int(200_000 * scale))
    started = time.perf_counter()
    with serve_in_subprocess(directory / "large") as server:
        ready_seconds = time.perf_counter() - started
        status = asyncio.run(RawHttpConnection(server.url, server.coordinator_key).call_api("status"))
        print(
            f"Restart with {status['answers']:,} answers and {status['pins']:,} pins: {ready_seconds:.1f} s", flush=True
        )
        for with_forecast in (False, True):
            responses = asyncio.run(measure_latency(server, tokens, 2, with_forecast))
            print(
                f"Then 50 answers a second, {'with' if with_forecast else 'without'} a forecast: {responses}",
                flush=True,
            )


def read_cpu_seconds(process):
    """Return the CPU time that the main thread of `process` has used, on Linux."""
    return int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0]) / 1e9


def measure_large_activation(directory, scale, reference=None):
    """Print the coordinator's latencies at 100,000 × `scale` photos, and volunteers' beside those of `reference`."""
    paths = [
        "photos",
        "photos?status=pinned&offset=500",
        "photos?q=roof+family",
        "photos?q=roof+family+school",
        "photos?q=31415",
        "photos?q=absent",
    ]
    paths += ["photos?q=qz", "photos?q=roof&status=given_up", "status", "volunteers", "estimates.geojson"]
    refreshes = {"refresh": "status?pins={pin}", "refresh with estimates": "status?pins={pin}&estimates={estimate}"}

    async def populate_server(server):
        coordinator, joiner = (RawHttpConnection(server.url, key) for key in (server.coordinator_key, server.join_key))
        for numbers in batched(range(int(100_000 * scale)), 10_000, strict=False):
            photos = [{"photo": n, "text": make_caption(n), "hint_lat": 41.2, "hint_lon": 19.2} for n in numbers]
            await coordinator.call_api(
                "photos",
                [photo | ({} if photo["photo"] % 100 else get_true_position(str(photo["photo"]))) for photo in photos],
            )
        server.tokens = [(await joiner.call_api("join", {}))["token"] for _ in range(100)]
        await asyncio.gather(*(answer_tasks(RawHttpConnection(server.url, token), 60) for token in server.tokens))

    async def time_coordinator(server, baseline):
        calls = {"bare": (baseline, "photos")} | {path: (server, path) for path in paths}
        calls |= {name: (server, path) for name, path in refreshes.items()}
        cursors = {name: {"pin": "", "estimate": ""} for name in calls}
        latencies, cpu_seconds = {name: [] for name in calls}, {name: [] for name in calls}
        clients = {
            name: RawHttpConnection(calls[name][0].url, server.coordinator_key, latencies[name]) for name in calls
        }
        volunteer = RawHttpConnection(server.url, server.tokens[0])
        for _ in range(100):
            await answer_tasks(volunteer, 1)  # so that the state keeps changing
            for name, (target, path) in random.sample([*calls.items()], len(calls)):
                start_seconds = read_cpu_seconds(target.process)
                response = await clients[name].call_api(path.format_map(cursors[name]))
                for feed in cursors[name] if name in refreshes else ():
                    cursors[name][feed] = response.get(f"{feed}_changes", {}).get("cursor")
                await asyncio.sleep(0.01)  # The kernel updates the figure when the server goes idle.
                cpu_seconds[name].append(read_cpu_seconds(target.process) - start_seconds)
        estimate_count = (await clients["status"].call_api("estimates.geojson")).count(b'"unconfirmed"')
        print(f"{estimate_count:,} estimates. The bare endpoint takes {1000 * np.median(cpu_seconds['bare']):.2f} ms.")
        for name in latencies:
            wall_ratio, cpu_ratio = (
                np.median(times[name]) / np.median(times["bare"]) for times in (latencies, cpu_seconds)
            )
            print(
                f"{name}: {wall_ratio:.1f} times the bare endpoint's latency, {cpu_ratio:.1f} times its CPU", flush=True
            )

    async def time_volunteers(servers):
        latencies = {name: [] for name in servers}
        clients = [
            RawHttpConnection(server.url, server.tokens[index], latencies[name])
            for index in range(100)
            for name, server in random.sample([*servers.items()], len(servers))
        ]
        start_seconds = {name: read_cpu_seconds(server.process) for name, server in servers.items()}
        for client in clients * 20:  # The servers alternate, so that both meet the same background load.
            await answer_tasks(client, 1)
        for name, seconds in latencies.items():
            median, slow = np.percentile(seconds, [50, 95]) * 1000
            cpu_ms = 1000 * (read_cpu_seconds(servers[name].process) - start_seconds[name]) / len(seconds)
            print(f"Volunteers, {name}: median {median:.2f} ms, 95 % within {slow:.1f} ms, server CPU {cpu_ms:.2f} ms")

    command = [sys.executable, "-m", "benchmarks.live", "bare", "--directory", directory]
    populate_estimates(directory / "this", int(5000 * scale))
    with ExitStack() as exit_stack:
        process = exit_stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        exit_stack.callback(process.kill)
        servers = {"this checkout": exit_stack.enter_context(serve_in_subprocess(directory / "this"))}
        if reference:
            options = {"cwd": reference, "env": os.environ | {"PYTHONPATH": str(reference)}}
            servers["reference"] = exit_stack.enter_context(serve_in_subprocess(directory / "reference", **options))
        for server in servers.values():
            asyncio.run(populate_server(server))
        asyncio.run(
            time_coordinator(
                servers["this checkout"], SimpleNamespace(process=process, url=process.stdout.readline().strip())
            )
        )
        asyncio.run(time_volunteers(servers))


def measure_crash_recovery(directory, scale):
    """Kill a loaded server on `directory` 10 × `scale` times, and print what was lost or changed."""
    tokens, acknowledged, unacknowledged = populate_activation(directory, 40_000, 0), set(), {}
    pins, commands, lost_counts, command_counts, serial_numbers = {}, [], Counter(), Counter(), count(40_000)

    async def send_commands(server):
        """Take one new photo after another through every command, and log what each acknowledged one must leave."""
        coordinator = RawHttpConnection(server.url, server.coordinator_key)
        while True:
            original, duplicate = str(next(serial_numbers)), str(next(serial_numbers))
            await coordinator.call_api(
                "photos",
                [{"photo": original, "priority": 0}, {"photo": duplicate, "priority": 0, "duplicate_of": original}],
            )
            commands.append(("merge", duplicate, lambda photo, original=original: photo["duplicate_of"] == original))
            await coordinator.call_api("withdraw", {"photo": original})
            await coordinator.call_api("reopen", {"photo": original})
            commands.append(("reopening", original, lambda photo: photo["status"] != "withdrawn"))
            await coordinator.call_api("priority", {"photo": original, "priority": 0.001})
            commands.append(("priority", original, lambda photo: photo["priority"] == 0.001))

    async def undo_answers(server, token):
        volunteer = RawHttpConnection(server.url, token)
        while task := await volunteer.call_api("task", {}):
            click = draw_click(task["photo"])
            undone_ids.add(task["photo"])
            await volunteer.call_api("answer", {"task": task["task"], **click})
            await volunteer.call_api("undo", {"task": task["task"]})
            commands.append(
                ("undo", task["photo"], lambda photo, click=click: [*click.values()] not in photo["clicks"])
            )
            await volunteer.call_api("answer", {"task": task["task"], **draw_click(task["photo"])})

    async def check_recovery(server):
        coordinator = RawHttpConnection(server.url, server.coordinator_key)
        for kind, photo_id, is_kept in commands:
            command_counts[kind] += 1
            lost_counts[kind] += not is_kept(await coordinator.call_api(f"photo?id={photo_id}"))
        commands.clear()
        for token, answer in unacknowledged.items():  # as a page does with an answer that got no response
            await RawHttpConnection(server.url, token).call_api("answer", answer)

    async def read_pins(server):
        feed = RawHttpConnection(server.url, server.read_key)
        while True:
            features = json.loads(await feed.call_api("pins.geojson"))["features"]
            current = {pin["properties"]["photo"]: pin for pin in features}
            lost_counts["pin"] += sum(current.get(photo) != pins[photo] for photo in pins.keys() - undone_ids)
            pins.update(current)
            await asyncio.sleep(0.2)

    async def load_and_kill(server):
        undoing_token, *other_tokens = random.sample(tokens, SATURATING_CONNECTION_COUNT)
        clients = [RawHttpConnection(server.url, token) for token in other_tokens]
        workers = [read_pins(server), send_commands(server), undo_answers(server, undoing_token)]
        workers += (answer_tasks(client, 200, 0, acknowledged) for client in clients)
        calls = asyncio.gather(*workers, return_exceptions=True)
        await asyncio.sleep(random.uniform(0.5, 2.5))
        server.process.kill()
        for error in await calls:
            with suppress(ConnectionError, asyncio.IncompleteReadError):
                if error:
                    raise error
        return {client.key: client.last_answer for client in clients if hasattr(client, "last_answer")}

    kill_count, undone_ids = int(10 * scale), set()
    for round_index in range(kill_count + 1):
        policy = ("locked", "adaptive")[round_index % 2]
        with serve_in_subprocess(directory, *SPEED_OPTION, "--policy", policy) as server:
            asyncio.run(check_recovery(server))
            if round_index < kill_count:
                unacknowledged = asyncio.run(load_and_kill(server))
    answers = read_activation(directory).answers
    lost_counts["answer"] = len(acknowledged - set(zip(answers["photo"], answers["lat"], strict=True)))
    command_counts.update(answer=len(acknowledged), pin=len(pins))
    print(f"After {kill_count} kills, {answers.duplicated(['photo', 'volunteer']).sum()} answers count twice.")
    for kind, total in command_counts.items():
        print(f"{kind}: {lost_counts[kind]} of {total:,} lost or changed")


def compare_with_simulation(directory, scale):
    """Print right pins and precision over HTTP and in `simulate`, for 6 × `scale` seeds."""
    for name, changes in {"earthquake": {"photos.count": 2000, "crowd.size": 150}, "flood": {}}.items():
        scenario, rows = first72.load_scenario(name, changes), []
        for seed in range(int(6 * scale)):
            with serve_in_thread(directory / f"{name}{seed}", scenario=scenario) as site:
                world = run_crowd(scenario, seed, HttpPlatform(site))
                summary = first72.simulate(scenario, seed=seed).summary
                rows.append(
                    [score_pins(world, read_activation(site.directory).pins), (summary["right"], summary["precision"])]
                )
        rows = np.array(rows)
        for label, values in {
            "over HTTP": rows[:, 0],
            "simulate": rows[:, 1],
            "difference": -np.diff(rows, axis=1)[:, 0],
        }.items():
            (right, precision), margins = values.mean(0), stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
            print(
                f"{name}, {label}: {right:.0f} ± {margins[0]:.0f} right, precision {precision:.3f} ± {margins[1]:.3f}",
                flush=True,
            )


BENCHMARKS = frozendict(
    same=compare_with_simulation, kills=measure_crash_recovery, speed=measure_speed, large=measure_large_activation
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", choices=[*BENCHMARKS, "bare"])
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--directory", type=Path, help="on the disk to measure; by default a temporary one")
    parser.add_argument("--reference", type=Path, help="for `large`: the checkout of another release")
    arguments = parser.parse_args()
    tune_process()
    if arguments.benchmark == "bare":
        serve_baseline(arguments.directory)
    else:
        with TemporaryDirectory(dir=arguments.directory) as temporary_directory:
            options = {"reference": arguments.reference.absolute()} if arguments.reference else {}
            BENCHMARKS[arguments.benchmark](Path(temporary_directory), arguments.scale, **options)

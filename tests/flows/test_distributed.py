"""`deploy` with a real process worker, and fits on a real Dask cluster."""

import shutil

import pandas as pd
import pytest

from eigenhouse.configs.operations import DaskSettings
from eigenhouse.errors import SettingsError
from eigenhouse.tasks.pipeline.fit import create_fit_runs, lock_fit_stages, refit_analyses, store_fits
from eigenhouse.tasks.pipeline.load import fetch_source
from eigenhouse.tasks.pipeline.plan import plan_fits
from eigenhouse.tasks.sources.registry import get_enabled_sources
from tests.flows.harness import find_free_port, generate_recent_yields, query_home, wait_until
from tests.servers.music import CLIENT_SECRET, SpotifyServer
from tests.support import import_yields, query_frame, use_home

pytestmark = pytest.mark.slow

RESULT_TABLES = ("pca_loadings", "pca_scores", "pca_rolling_loadings", "fa_loadings", "cluster_assignments")


def read_table(home, table):
    with use_home(home):
        return query_frame(f"SELECT * EXCLUDE (fit_id) FROM {table} ORDER BY ALL")


def test_worker_in_other_directory_refreshes_home(
    shell, api, treasury, use_prefect_settings, settings, monkeypatch
):
    from eigenhouse.flows.deployments import deploy_to_work_pool

    shell.variables["DO_NOT_TRACK"] = "1"
    api.call("POST", "work_pools/", name="pool", type="process")
    (shell.directory / "custom.toml").write_text("[analyses.yield_value]\nenabled = false")
    # With the default home, under the working directory, the worker gets its path only from the deployment.
    del shell.variables["EIGENHOUSE_HOME"]
    monkeypatch.delenv("EIGENHOUSE_HOME")

    arguments = ("deploy", "--config", "custom.toml", "--work-pool", "pool")
    command = shell.start(*arguments, SPOTIFY_CLIENT_SECRET=CLIENT_SECRET).wait_for_exit(0)

    assert "eigenhouse-refresh/spotify: 0 6 * * 6 (UTC)" in command.stdout
    assert "SPOTIFY_CLIENT_SECRET" in command.stderr
    assert CLIENT_SECRET not in str(api.get_deployment("treasury"))
    api.create_flow_run("treasury")
    home, shell.directory = shell.directory / "data", shell.directory / "user"
    shell.start("worker", "start", "--pool", "pool", "--run-once", module="prefect").wait_for_exit(0)
    assert "COMPLETED" in api.list_states("treasury")
    fitted = query_home(home, "SELECT analysis FROM fits ORDER BY analysis")
    assert fitted == [("yield_changes",), ("yield_history",), ("yield_levels",)]
    assert "treasury: fetch ok" in api.read_logs(api.list_flow_runs("treasury")[0])

    with use_prefect_settings(**api.environment), pytest.raises(SettingsError, match=r"serve\.prefix"):
        deploy_to_work_pool(settings, "pool")  # for another home


def test_deploy_requires_server_and_work_pool(api, use_prefect_settings, settings):
    from eigenhouse.flows.deployments import deploy_to_work_pool

    with (
        use_prefect_settings(PREFECT_API_URL=None),
        pytest.raises(SettingsError, match="Set PREFECT_API_URL"),
    ):
        deploy_to_work_pool(settings, "pool")
    with use_prefect_settings(**api.environment), pytest.raises(SettingsError, match="no work pool 'none'"):
        deploy_to_work_pool(settings, "none")


def test_dask_fits_equal_local_fits(shell, api, start_loopback_server, treasury, prices):
    pytest.importorskip("distributed")
    start_loopback_server(SpotifyServer())
    address = f"tcp://127.0.0.1:{find_free_port()}"
    dashboard_options = ("--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    scheduler = shell.start("scheduler", "--host", address, *dashboard_options, module="dask")
    # The worker has no home and no server configured, so it cannot write.
    cleared_variables = {"EIGENHOUSE_HOME": "", "PREFECT_API_URL": "", "PREFECT_API_AUTH_STRING": ""}
    worker_options = ("--no-nanny", "--nthreads", "1", "--host", "127.0.0.1")
    shell.start("worker", address, *worker_options, *dashboard_options, module="dask", **cleared_variables)
    homes = {"": shell.home, "local": shell.directory / "local", address: shell.directory / "remote"}
    with shell.load_settings_in_process() as settings:
        for source in get_enabled_sources(settings):
            fetch_source(settings, source)
        for dask_address in ("local", address):
            shutil.copytree(shell.home, homes[dask_address])
        refit_analyses(settings, get_enabled_sources(settings))
    scheduler.wait_for_output("Register worker")

    for dask_address in ("local", address):
        command = shell.start(
            "run", "--home", homes[dask_address], EIGENHOUSE_DASK_ADDRESS=dask_address
        ).wait_for_exit(0)
        assert "tracks: fitting on Dask" in command.stderr
        assert "distributed" not in command.stderr

    for table in RESULT_TABLES:
        expected, *dask_frames = (read_table(home, table) for home in homes.values())
        assert len(expected)
        for actual in dask_frames:
            pd.testing.assert_frame_equal(actual, expected, rtol=0, atol=1e-9)
    wait_until(lambda: len(shell.list_processes()) == 2, timeout_seconds=10)


def test_unreachable_dask_fails_fits_and_preserves_current_ones(use_prefect_settings, settings):
    dask = pytest.importorskip("dask")
    from eigenhouse.flows.dask import FitExecutor

    import_yields(generate_recent_yields())
    address = f"tcp://127.0.0.1:{find_free_port()}"
    short_timeout = dask.config.set({"distributed.comm.timeouts.connect": "0.2s"})
    runs = []
    with (
        short_timeout,
        FitExecutor(DaskSettings(address=address, workers=1)) as executor,
        lock_fit_stages(settings, ["treasury"]) as stages,
    ):
        for names in stages:
            plan = plan_fits(settings, names, force=True)
            with create_fit_runs(settings.paths, plan) as pending_runs:
                runs += store_fits(settings, plan, pending_runs, executor.run_jobs(plan.jobs))

    assert [run.outcome for run in runs] == ["failed"] * 4
    assert f"No Dask worker responds at {address}" in runs[0].message
    assert query_home(settings.home, "SELECT is_current FROM fits") == [(True,)] * 4

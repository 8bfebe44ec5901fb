import pytest
from msgspec.structs import replace


@pytest.mark.parametrize("action", ["cancel", "close"])
def test_stopping_a_stan_fit_leaves_no_process_or_file(stan, user, leak_detector, action):
    user.workspace.open_data(None)
    user.wait_until_idle()
    user.workspace.update_specification(sampling=replace(user.workspace.specification.sampling, draws=50_000))
    page = user.fit_models("II-t", wait=False)
    user.wait_until(lambda: len(leak_detector.list_processes()) == 4)

    if action == "cancel":
        user.click(page.monitor.cancel_button)
    else:
        user.close_without_saving()
    user.wait_until(lambda: not leak_detector())
    assert not user.workspace.runs

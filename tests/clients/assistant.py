"""What an assistant does with the real client of the `mcp` package."""

import anyio


async def cancel_a_running_script(client, timeout_s):
    with anyio.CancelScope() as scope:

        async def cancel_once_it_runs(step, total, message):
            if message == "Running the script":
                scope.cancel()

        endless = {"code": "import time\ntime.sleep(9000)", "timeout_s": timeout_s}
        await client.call_tool("diagnose", endless, progress_callback=cancel_once_it_runs)
    assert scope.cancelled_caught

"""Run in Hermes's environment: each line of input is a call for Hermes's own dispatcher."""

import json
import sys

answers, sys.stdout = sys.stdout, sys.stderr


def serve():
    from hermes_cli.plugins import discover_plugins
    from model_tools import handle_function_call
    from tools.terminal_tool import set_approval_callback

    discover_plugins()
    for line in sys.stdin:
        call, prompts = json.loads(line), []

        def user(_command, description, choice=call["choice"], prompts=prompts, **_):
            prompts.append(description)
            return choice

        set_approval_callback(user)
        result = handle_function_call(call["tool"], call["args"], **call["ids"])
        print(json.dumps({"result": result, "prompts": prompts}), file=answers, flush=True)


serve()

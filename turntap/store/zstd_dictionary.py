"""The zstd dictionary for stored chunks: the APIs' usual phrases, so that even a small chunk compresses well.

These bytes are part of the database's format: with any change to them, stored chunks could not be read.
"""

DICTIONARY = (
    # Responses
    b'event: response.output_text.delta\ndata: {"type":"response.output_text.delta","sequence_number":'
    b'"item_id":"msg_","output_index":0,"content_index":0,"response.output_item.added","response.completed",'
    b'{"id":"resp_","object":"response","created_at":"status":"completed","output":[{"type":"message",'
    b'"annotations":[]},{"type":"function_call","call_id":"call_"},{"type":"function_call_output","input_text",'
    # Messages
    b'event: message_start\ndata: {"type":"message_start","message":{"id":"msg_","type":"message",'
    b'event: content_block_start\ndata: {"type":"content_block_start","index":0,"content_block":'
    b'event: content_block_delta\ndata: {"type":"content_block_delta","index":0,"delta":{"type":"text_delta",'
    b'{"type":"input_json_delta","partial_json":"event: content_block_stop\nevent: message_stop\n'
    b'"stop_reason":"end_turn","stop_sequence":null,"usage":{"input_tokens":,"output_tokens":'
    b'"content":[{"type":"text","text":""},{"type":"tool_use","id":"toolu_","name":"","input":{}}]},'
    b'{"role":"user","content":[{"type":"tool_result","tool_use_id":"toolu_'
    # Ollama
    b'{"model":"","created_at":"2026-01-01T00:00:00.000Z","message":{"role":"assistant","content":""},'
    b'"done":false}\n"done":true,"done_reason":"stop","total_duration":,"load_duration":,"prompt_eval_count":'
    b',"prompt_eval_duration":,"eval_count":,"eval_duration":"system_fingerprint":"fp_ollama",'
    # llama.cpp, vLLM and SGLang
    b'"timings":{"cache_n":0,"prompt_n":,"prompt_ms":,"prompt_per_token_ms":,"prompt_per_second":'
    b',"predicted_n":,"predicted_ms":,"predicted_per_token_ms":,"predicted_per_second":'
    b'"refusal":null,"annotations":null,"audio":null,"function_call":null,"reasoning_content":null},'
    b'"logprobs":null,"matched_stop":null,"stop_reason":null,"token_ids":null}],"service_tier":null,'
    b'"prompt_tokens_details":{"cached_tokens":0},"prompt_logprobs":null,"kv_transfer_params":null}'
    # Chat completions, as Python's json module spaces them
    b'{"id": "chatcmpl-", "object": "chat.completion", "created": 17, "model": "", "choices": [{"index": 0, '
    b'"message": {"role": "assistant", "content": null, "tool_calls": [{"id": "call_", "type": "function", '
    b'"function": {"name": "", "arguments": "{\\"path\\": \\"\\"}"}}]}, "finish_reason": "tool_calls"}], '
    b'"usage": {"prompt_tokens": , "completion_tokens": , "total_tokens": }}]}, '
    b'{"role": "tool", "tool_call_id": "call_", "content": ""}, {"role": "user", "content": "'
    # Chat completions
    b'"tools":[{"type":"function","function":{"name":"","description":"","parameters":{"type":"object",'
    b'"properties":{"":{"type":"string","description":""}},"required":[""]}}}],"stream":true,"temperature":'
    b'data: {"id":"chatcmpl-","object":"chat.completion.chunk","created":17,"model":"","choices":[{"index":0,'
    b'"delta":{"content":""},"finish_reason":null}]}\n\ndata: [DONE]\n\n"finish_reason":"stop"}],'
    b'{"id":"chatcmpl-","object":"chat.completion","created":17,"model":"","choices":[{"index":0,'
    b'"message":{"role":"assistant","content":null,"tool_calls":[{"id":"call_","type":"function",'
    b'"function":{"name":"","arguments":"{\\"path\\":\\"\\"}"}}]},"finish_reason":"tool_calls"}],'
    b'"usage":{"prompt_tokens":,"completion_tokens":,"total_tokens":}}]},'
    b'{"role":"tool","tool_call_id":"call_","content":""},{"role":"assistant","content":""},'
    b'{"messages":[{"role":"system","content":"You are a "},{"role":"user","content":"'
)

version: v2
modules:
  - path: proto
breaking:
  use:
    - FILE
  # Agents say which protocol they speak, and it is no part of the public API.
  ignore:
    - proto/gpuwatch/v1/agent.proto
lint:
  use:
    - STANDARD
    - COMMENTS
  except:
    # A field whose name and unit say it all needs no comment.
    - COMMENT_FIELD
    - COMMENT_ONEOF
  ignore_only:
    # The agent's one stream carries Reports up and Directives down.
    RPC_REQUEST_STANDARD_NAME: [proto/gpuwatch/v1/agent.proto]
    RPC_RESPONSE_STANDARD_NAME: [proto/gpuwatch/v1/agent.proto]

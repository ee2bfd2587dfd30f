openapi: 3.1.0
info:
  title: snapgate
  version: 0.1.0
  summary: SOFAJRaft and braft snapshots over HTTP.
  description: |
    Open a reader, download the files in its manifest and `__raft_snapshot_meta`, then release it.
    The reader keeps its snapshot's bytes even if the Raft node deletes them meanwhile, except for
    the files that the manifest counts as `unpinned`.

    Every GET route also takes HEAD. Except on the probes, a query parameter or body field
    that is unknown or repeated is a 400. So is an integer written with a point or an exponent.
  license: { name: Apache-2.0, identifier: Apache-2.0 }
servers:
  - url: /
security:
  - bearer: []
  - {}
tags:
  - { name: readers, description: Pin a snapshot and copy it. }
  - { name: admin, description: "Needs the admin token, or a direct request to a loopback gateway that has no tokens." }
  - { name: gateway, description: Probes and this description. }

paths:
  /snapshots:
    get:
      operationId: listSnapshots
      tags: [readers]
      summary: List the snapshots on disk
      parameters:
        - name: store
          in: query
          description: Lists this store alone.
          schema: { $ref: "#/components/schemas/StoreName" }
          example: server1/snapshot
      responses:
        "200":
          description: The snapshots, without their file lists.
          headers:
            X-Snapshot-Blake3: { $ref: "#/components/headers/BodyHash" }
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Listing" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "500": { $ref: "#/components/responses/Unreadable" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /readers:
    post:
      operationId: openReader
      tags: [readers]
      summary: Open a reader
      requestBody:
        description: Read as JSON whatever the `Content-Type`.
        content:
          application/json:
            schema: { $ref: "#/components/schemas/OpenRequest" }
            examples:
              newest: { value: { store: server1/snapshot } }
              byIndex: { value: { store: server1/snapshot, index: 1 } }
      responses:
        "201":
          description: The snapshot is pinned.
          headers:
            Location:
              description: The manifest's `reader_uri`.
              required: true
              schema: { type: string, format: uri }
            X-Snapshot-Blake3: { $ref: "#/components/headers/BodyHash" }
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Manifest" }
          links:
            manifest: { operationId: getReader, parameters: { id: "$response.body#/id" } }
            meta: { operationId: getMeta, parameters: { id: "$response.body#/id" } }
            checksums: { operationId: getChecksums, parameters: { id: "$response.body#/id" } }
            hashes: { operationId: getHashes, parameters: { id: "$response.body#/id" } }
            sums: { operationId: getSums, parameters: { id: "$response.body#/id" } }
            blocks: { operationId: getBlocks, parameters: { id: "$response.body#/id" } }
            archive: { operationId: getReaderArchive, parameters: { id: "$response.body#/id" } }
            firstFile:
              operationId: getFile
              parameters: { id: "$response.body#/id", name: "$response.body#/files/0/name" }
            firstFileHeaders:
              operationId: headFile
              parameters: { id: "$response.body#/id", name: "$response.body#/files/0/name" }
            releaseByUri: { operationId: releaseFiles, parameters: { id: "$response.body#/id" } }
            release: { operationId: releaseReader, parameters: { id: "$response.body#/id" } }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "408": { $ref: "#/components/responses/TooSlow" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "500": { $ref: "#/components/responses/Unreadable" }
        "503": { $ref: "#/components/responses/Unavailable" }
    get:
      operationId: listReaders
      tags: [admin]
      summary: List the open readers
      responses:
        "200":
          description: Every open reader.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Readers" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }

  /readers/{id}:
    parameters:
      - $ref: "#/components/parameters/Id"
    get:
      operationId: getReader
      tags: [readers]
      summary: Get the manifest and renew the lease
      responses:
        "200":
          description: The manifest.
          headers:
            X-Snapshot-Blake3: { $ref: "#/components/headers/BodyHash" }
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Manifest" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
    delete:
      operationId: releaseReader
      tags: [readers]
      summary: Release a reader
      responses: &release
        "204": { description: Released. Downloads that have begun run to their end. }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }

  /readers/{id}/meta:
    parameters:
      - $ref: "#/components/parameters/Id"
    get:
      operationId: getMeta
      tags: [readers]
      summary: Get the meta message
      responses:
        "200":
          description: The `jraft.LocalSnapshotPbMeta` message without the file's framing.
          headers:
            X-Snapshot-Throttled:
              description: Whether a download of this reader is waiting for the throttle.
              required: true
              schema: { type: string, enum: ["true", "false"] }
          content:
            application/x-protobuf: {}
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }

  /readers/{id}/checksums:
    parameters:
      - $ref: "#/components/parameters/Id"
    get:
      operationId: getChecksums
      tags: [readers]
      summary: Get every file's BLAKE3
      responses:
        "200":
          description: |
            Input for `b3sum --check`: a line for each listed file, then one for the meta file.
            Lines are sent as files are hashed. A failed read or a changed file cuts the body.
          content:
            text/plain:
              schema: { type: string }
              example: |
                4d067153ac729a4a7e8220c97935ffba67487860d58298ceeb23864369867d9f  data
                7fdf32a0c86124a3b0c9976cce7b5a5da9ed89848005caed034d9bf398d365da  __raft_snapshot_meta
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Stale" }
        "429": { $ref: "#/components/responses/TooManyWaiting" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /readers/{id}/hashes:
    parameters:
      - $ref: "#/components/parameters/Id"
    post:
      operationId: getHashes
      tags: [readers]
      summary: Get the hashes of blocks
      requestBody: { $ref: "#/components/requestBodies/Wanted" }
      responses:
        "200":
          description: |
            32 bytes for each block, in the order asked for. A block's hash is the chaining value of
            its subtree in the file's BLAKE3 tree. For a block that is the whole file, it is the file's hash.
            A block that is a hole has 32 zeros instead.
          content:
            application/octet-stream: {}
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "408": { $ref: "#/components/responses/TooSlow" }
        "409": { $ref: "#/components/responses/Stale" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "429": { $ref: "#/components/responses/TooManyWaiting" }
        "500": { $ref: "#/components/responses/Unreadable" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /readers/{id}/sums:
    parameters:
      - $ref: "#/components/parameters/Id"
    post:
      operationId: getSums
      tags: [readers]
      summary: Get the rolling sums of blocks
      requestBody: { $ref: "#/components/requestBodies/Wanted" }
      responses:
        "200":
          description: |
            8 bytes for each block, big-endian, in the order asked for. They tell where an old file may
            have the block. Start with 0, and for each of the block's first 1,024 bytes, add the byte and
            then multiply by 0x9e3779b97f4a7c15, modulo 2^64.
          content:
            application/octet-stream: {}
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "408": { $ref: "#/components/responses/TooSlow" }
        "409": { $ref: "#/components/responses/Stale" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "429": { $ref: "#/components/responses/TooManyWaiting" }
        "500": { $ref: "#/components/responses/Unreadable" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /readers/{id}/blocks:
    parameters:
      - $ref: "#/components/parameters/Id"
    post:
      operationId: getBlocks
      tags: [readers]
      summary: Download blocks with their hashes
      requestBody: { $ref: "#/components/requestBodies/Wanted" }
      responses:
        "200":
          description: |
            A frame for each block, in the order asked for. Numbers are big-endian.

            | Bytes | Field |
            |---|---|
            | 1 | Encoding: 0 raw, 1 zstd, 2 hole |
            | 4 | The file's position in the manifest |
            | 8 | The block's offset |
            | 4 | The block's length |
            | 4 | The payload's length |
            | that many | The payload |
            | 32 | The hash of the uncompressed block, as `getHashes` gives it |

            A block is sent raw unless zstd makes it shorter. One that is partly a hole may be
            compressed even at level 0. A hole reads as zeros, has no payload, and has zeros for a hash.
          content:
            application/octet-stream: {}
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "408": { $ref: "#/components/responses/TooSlow" }
        "409": { $ref: "#/components/responses/Stale" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "429": { $ref: "#/components/responses/TooManyWaiting" }
        "500": { $ref: "#/components/responses/Unreadable" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /readers/{id}/archive:
    parameters:
      - $ref: "#/components/parameters/Id"
      - $ref: "#/components/parameters/Range"
      - $ref: "#/components/parameters/IfRange"
      - $ref: "#/components/parameters/IfMatch"
      - $ref: "#/components/parameters/IfNoneMatch"
    get:
      operationId: getReaderArchive
      tags: [readers]
      summary: Download a reader's snapshot as a tar
      responses:
        "200":
          description: A GNU tar of `incoming/{directory}/`, with the meta file last.
          headers: &fileHeaders
            X-Snapshot-Eof:
              description: Whether the body reaches the end of the file.
              required: true
              schema: { type: boolean }
            X-Snapshot-Read-Size:
              description: Bytes in the body.
              required: true
              schema: { $ref: "#/components/schemas/Count" }
            X-Snapshot-File-Size:
              description: Bytes in the whole file.
              required: true
              schema: { $ref: "#/components/schemas/Count" }
            ETag:
              required: true
              schema: { type: string }
            Content-Range:
              description: Sent with 206.
              schema: { type: string }
          content: &tar
            application/x-tar: {}
        "206":
          description: The bytes of the tar that `Range` selects.
          headers: *fileHeaders
          content: *tar
        "304": { description: The client's copy is current. }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Stale" }
        "412": { $ref: "#/components/responses/PreconditionFailed" }
        "416": { $ref: "#/components/responses/Unsatisfiable" }
        "429": { $ref: "#/components/responses/TooManyWaiting" }
        "500": { $ref: "#/components/responses/Unreadable" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /bundle:
    post:
      operationId: getBundle
      tags: [snapshots]
      summary: Download the newest snapshots of many small stores
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [stores]
              properties:
                stores: { type: array, maxItems: 64, items: { $ref: "#/components/schemas/StoreName" } }
      responses:
        "200":
          description: |
            A frame for each store, in the order asked for. Numbers are big-endian.

            | Bytes | Field |
            |---|---|
            | 4 | The description's length |
            | 4 | The contents' length |
            | the first | The description: a manifest without the reader's fields |
            | the second | The contents: each listed file in order, and then the meta file |
            | 32 | The BLAKE3 of the description and the contents |

            Both lengths are 0 for a store that is left out: one that is missing or broken, or whose
            snapshot has over 64 files or 128 KiB, or less while the gateway has many downloads.
          content:
            application/octet-stream: {}
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "408": { $ref: "#/components/responses/TooSlow" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /archive:
    get:
      operationId: getArchive
      tags: [readers]
      summary: Download a snapshot as a tar, in one request
      description: The snapshot is pinned until the body ends. `Range` is ignored.
      parameters:
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/IfNoneMatch"
        - name: store
          in: query
          description: May be left out when the root has one store.
          schema: { $ref: "#/components/schemas/StoreName" }
          example: server1/snapshot
        - name: index
          in: query
          description: The snapshot's index. By default, the highest.
          schema: { $ref: "#/components/schemas/Count" }
          example: 1
      responses:
        "200":
          description: The same bytes as `getReaderArchive`.
          headers:
            Content-Disposition:
              required: true
              schema: { type: string }
              example: attachment; filename="snapshot_1.tar"
            ETag:
              required: true
              schema: { type: string }
          content: *tar
        "304": { description: The client's copy is current. }
        "412": { $ref: "#/components/responses/PreconditionFailed" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Stale" }
        "500": { $ref: "#/components/responses/Unreadable" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /files/{id}:
    parameters:
      - $ref: "#/components/parameters/Id"
    delete:
      operationId: releaseFiles
      tags: [readers]
      summary: Release a reader by its manifest's `uri`
      responses: *release

  /files/{id}/{name}:
    parameters:
      - $ref: "#/components/parameters/Id"
      - name: name
        in: path
        required: true
        description: A name from the manifest, or `__raft_snapshot_meta`. Its slashes need no escaping.
        schema: { type: string, minLength: 1 }
        example: data
      - name: offset
        in: query
        description: The first byte to send. From the file's size on, the body is empty.
        schema: { type: integer, minimum: 0, maximum: 18446744073709551615, default: 0 }
        example: 0
      - name: count
        in: query
        description: The most bytes to send. By default, all that remain.
        schema: { type: integer, minimum: 1, maximum: 18446744073709551615 }
        example: 131072
      - $ref: "#/components/parameters/Range"
      - $ref: "#/components/parameters/IfRange"
      - $ref: "#/components/parameters/IfMatch"
      - $ref: "#/components/parameters/IfNoneMatch"
    get:
      operationId: getFile
      tags: [readers]
      summary: Download a file or a part of it
      responses:
        "200":
          description: The bytes that `offset` and `count` select.
          headers: *fileHeaders
          content:
            application/octet-stream: {}
        "206":
          description: The bytes that `Range` selects.
          headers: *fileHeaders
          content:
            application/octet-stream: {}
        "304": { description: The client's copy is current. }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Stale" }
        "412": { $ref: "#/components/responses/PreconditionFailed" }
        "416": { $ref: "#/components/responses/Unsatisfiable" }
        "429": { $ref: "#/components/responses/TooManyWaiting" }
        "500": { $ref: "#/components/responses/Unreadable" }
        "503": { $ref: "#/components/responses/Unavailable" }
    head:
      operationId: headFile
      tags: [readers]
      summary: Get the headers of a download
      description: "`Range` is ignored."
      responses:
        "200": { description: "As for GET, without the body.", headers: *fileHeaders }
        "304": { description: The client's copy is current. }
        4XX: { description: "As for GET, without the body." }
        5XX: { description: "As for GET, without the body." }

  /throttle:
    get:
      operationId: getThrottle
      tags: [admin]
      summary: Get the rate limit
      responses:
        "200": { $ref: "#/components/responses/Throttle" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
    put:
      operationId: setThrottle
      tags: [admin]
      summary: Change the rate limit, for running downloads too
      requestBody:
        required: true
        description: Read as JSON whatever the `Content-Type`.
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Throttle" }
            examples:
              limited: { value: { bytes_per_second: 52428800 } }
              unlimited: { value: { bytes_per_second: null } }
      responses:
        "200": { $ref: "#/components/responses/Throttle" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "408": { $ref: "#/components/responses/TooSlow" }
        "413": { $ref: "#/components/responses/TooLarge" }

  /healthz:
    get:
      operationId: getHealth
      tags: [gateway]
      summary: Liveness probe
      security: []
      responses: &health
        "200": { description: The process is serving. }
    head:
      operationId: headHealth
      tags: [gateway]
      summary: Liveness probe
      security: []
      responses: *health

  /readyz:
    parameters:
      - name: min_index
        in: query
        description: Ready only with a complete snapshot of this index or a later one.
        schema: { $ref: "#/components/schemas/Count" }
        example: 1
      - name: store
        in: query
        description: Ready only with a complete snapshot in this store.
        schema: { $ref: "#/components/schemas/StoreName" }
    get:
      operationId: getReadiness
      tags: [gateway]
      summary: Readiness probe
      security: []
      responses: &readiness
        "200": { description: The root is readable and the gateway accepts readers. }
        "400": { description: "`min_index` or `store` is malformed." }
        "503": { description: "The root is unreadable, the gateway is stopping, or no snapshot is new enough." }
    head:
      operationId: headReadiness
      tags: [gateway]
      summary: Readiness probe
      security: []
      responses: *readiness

  /openapi.yaml:
    get:
      operationId: getOpenApi
      tags: [gateway]
      summary: Get this description
      responses:
        "200":
          description: This file.
          content:
            application/yaml: {}
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }

  /metrics:
    get:
      operationId: getMetrics
      tags: [gateway]
      summary: Get Prometheus metrics
      responses:
        "200":
          description: The text exposition format, version 0.0.4.
          content:
            text/plain:
              example: "snapgate_readers 1\n"
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }

  /:
    get:
      operationId: getStatusPage
      tags: [gateway]
      summary: Get the status page
      description: This route alone also takes the token as an HTTP Basic password, so that a browser can ask for it.
      responses:
        "200":
          description: A page for people. Its markup may change.
          content:
            text/html: {}
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }

components:
  securitySchemes:
    bearer:
      type: http
      scheme: bearer
      description: The content of `--token-file` or `--admin-token-file`.

  parameters:
    Id:
      name: id
      in: path
      required: true
      schema: { $ref: "#/components/schemas/ReaderId" }
      example: 9b1f4c0e7a2d48c3b6e5f0a1d2c37e84
    Range:
      name: Range
      in: header
      description: One byte range (RFC 9110). Cannot be combined with `offset` or `count`.
      schema: { type: string }
    IfRange:
      name: If-Range
      in: header
      description: Honours `Range` only if this still is the file's `ETag`.
      schema: { type: string }
    IfMatch:
      name: If-Match
      in: header
      schema: { type: string }
    IfNoneMatch:
      name: If-None-Match
      in: header
      schema: { type: string }

  requestBodies:
    Wanted:
      required: true
      description: Read as JSON whatever the `Content-Type`.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Wanted" }
          examples:
            oneByteFile: { value: { ranges: [{ file: 0, offset: 0, count: 1, block: 262144 }] } }
            compressed: { value: { ranges: [{ file: 0, offset: 0, count: 1, block: 16384 }], zstd: 1 } }

  headers:
    BodyHash:
      description: The BLAKE3 of this answer's body.
      required: true
      schema: { $ref: "#/components/schemas/Blake3" }
    RetryAfter:
      description: Seconds to wait before trying again.
      required: true
      schema: { $ref: "#/components/schemas/Count" }

  responses:
    Throttle:
      description: The limit in force.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Throttle" }
    BadRequest:
      description: "`EREQUEST`: a bad parameter or body, or no `store` when there are several."
      content: &problem
        application/problem+json:
          schema: { $ref: "#/components/schemas/Problem" }
    Unauthorized:
      description: "`EACCES`: the token is missing or wrong."
      content: *problem
    Forbidden:
      description: "`EPERM`: not an admin, a foreign `Host` or `Origin`, or a proxied request to a gateway with no credentials."
      content: *problem
    NotFound:
      description: "`ENOENT`: the store, snapshot, reader or file does not exist."
      content: *problem
    Stale:
      description: "`ESTALE`: the file was modified after the reader was opened, or was unpinned and has been deleted. Open a new reader."
      content: *problem
    PreconditionFailed:
      description: "`EREQUEST`: `If-Match` names another `ETag`."
      content: *problem
    TooSlow:
      description: "`EREQUEST`: the request body took over 30 seconds."
      content: *problem
    TooLarge:
      description: "`EREQUEST`: the request body is over 64 KiB."
      content: *problem
    Unsatisfiable:
      description: "`EREQUEST`: `Range` selects no byte of the file or tar."
      content: *problem
    TooManyWaiting:
      description: "`EAGAIN`: too many of this reader's downloads are waiting on the throttle."
      headers: &retry
        Retry-After: { $ref: "#/components/headers/RetryAfter" }
      content: *problem
    Unreadable:
      description: "`EIO`: the snapshot is damaged or a read failed."
      content: *problem
    Unavailable:
      description: "`EBUSY`: the disk queue or the reader table is full. `ESTOP`: the gateway is stopping."
      headers: *retry
      content: *problem

  schemas:
    Count: { type: integer, minimum: 0, maximum: 18446744073709551615 }
    ReaderId: { type: string, pattern: "^[0-9a-f]{32}$" }
    Blake3: { type: string, pattern: "^[0-9a-f]{64}$" }
    Mode: { type: string, pattern: "^[0-7]{4}$", description: Permission bits in octal. }
    StoreName:
      type: string
      description: A store's path from the root, or `.` for the root itself. No segment may be `..`.
      maxLength: 4096
      not: { pattern: '(^|/)\.\.(/|$)|\x00' }
    Peers: { type: array, items: { type: string } }

    OpenRequest:
      type: object
      additionalProperties: false
      properties:
        store:
          anyOf: [{ $ref: "#/components/schemas/StoreName" }, { type: "null" }]
          description: May be left out when the root has one store.
        index:
          type: [integer, "null"]
          minimum: 0
          maximum: 18446744073709551615
          description: The snapshot's index. By default, the highest.

    Snapshot:
      type: object
      required: [store, directory, format, last_included_index, last_included_term,
                 peers, old_peers, learners, old_learners, size]
      properties:
        store: { $ref: "#/components/schemas/StoreName" }
        directory: { type: string }
        format: { type: string, enum: [jraft, braft] }
        last_included_index: { type: integer, format: int64, minimum: 0 }
        last_included_term: { type: integer, format: int64, minimum: 0 }
        peers: { $ref: "#/components/schemas/Peers" }
        old_peers: { $ref: "#/components/schemas/Peers" }
        learners: { $ref: "#/components/schemas/Peers" }
        old_learners: { $ref: "#/components/schemas/Peers" }
        size: { $ref: "#/components/schemas/Count", description: Bytes in the listed files. }
        taken_at:
          type: string
          format: date-time
          description: When the node took it. That is its meta file's time or, in a backup, what its record has.

    File:
      type: object
      additionalProperties: false
      required: [name, size, mode, source, checksum, user_meta]
      properties:
        name: { type: string, minLength: 1, description: A relative path inside the snapshot. }
        size: { $ref: "#/components/schemas/Count" }
        allocated: { $ref: "#/components/schemas/Count", description: Bytes of disk taken. Only for a sparse file. }
        mode: { $ref: "#/components/schemas/Mode" }
        source: { type: string, enum: [local, reference] }
        checksum: { type: [string, "null"], description: "The application's own, passed on unchecked." }
        user_meta: { type: [string, "null"], contentEncoding: base64 }
        blake3:
          type: string
          pattern: "^(sparse:)?[0-9a-f]{64}$"
          description: Only in a backup. The hash that its record has for the file, which a copy must match.
        identity:
          type: string
          pattern: "^[0-9a-f]{32}$"
          description: |
            Names this version of the file, also after a restart, and in a later snapshot if it has several
            links all the while.
            Left out if it was written a moment ago, if its filesystem keeps times in whole seconds,
            and in a snapshot of over 100,000 files or 16 MiB of meta.
        holes:
          type: array
          description: Long ranges that hold only zeros, in order. A sparse file may have others.
          items:
            type: object
            additionalProperties: false
            required: [start, end]
            properties:
              start: { $ref: "#/components/schemas/Count" }
              end: { $ref: "#/components/schemas/Count", description: The first offset after it. }

    Manifest:
      type: object
      allOf:
        - $ref: "#/components/schemas/Snapshot"
      unevaluatedProperties: false
      required: [id, uri, reader_uri, lease_seconds, features, unpinned, directory_mode, meta_mode,
                 meta_blake3, files]
      properties:
        id: { $ref: "#/components/schemas/ReaderId" }
        uri: { type: string, format: uri, description: "A file's URL is `{uri}/{name}`." }
        reader_uri: { type: string, format: uri }
        lease_seconds: { type: integer, minimum: 0, description: Idle time after which the reader is released. }
        advertised:
          const: true
          description: Present when the URIs come from `--advertise` and not from the request's host.
        features:
          type: array
          items: { type: string }
          description: "What this gateway understands: `fresh_hashes` is the `fresh` field of `getHashes` and `getBlocks`, and `sums` is `getSums`."
        unpinned:
          $ref: "#/components/schemas/Count"
          description: How many files are opened only as they are read. One that the node has deleted by then is a 409.
        directory_mode: { $ref: "#/components/schemas/Mode" }
        meta_mode: { $ref: "#/components/schemas/Mode" }
        group:
          type: [integer, "null"]
          description: The id of the group that all the files belong to, if there is one.
        meta_blake3: { $ref: "#/components/schemas/Blake3", description: The hash of `__raft_snapshot_meta`. }
        raft_meta:
          type: string
          description: The directory of the node's `raft_meta` file, from the store's parent. Left out if it is unknown.
        files: { type: array, items: { $ref: "#/components/schemas/File" } }
      examples:
        - id: 9b1f4c0e7a2d48c3b6e5f0a1d2c37e84
          uri: http://127.0.0.1:8080/files/9b1f4c0e7a2d48c3b6e5f0a1d2c37e84
          reader_uri: http://127.0.0.1:8080/readers/9b1f4c0e7a2d48c3b6e5f0a1d2c37e84
          lease_seconds: 300
          features: [fresh_hashes, sums]
          unpinned: 0
          directory_mode: "0755"
          meta_mode: "0644"
          meta_blake3: 7fdf32a0c86124a3b0c9976cce7b5a5da9ed89848005caed034d9bf398d365da
          store: server1/snapshot
          directory: snapshot_1
          format: jraft
          last_included_index: 1
          last_included_term: 1
          peers: ["127.0.0.1:8081", "127.0.0.1:8082", "127.0.0.1:8083"]
          old_peers: []
          learners: []
          old_learners: []
          size: 1
          taken_at: "2027-01-02T15:04:00.412Z"
          files:
            - { name: data, size: 1, mode: "0644", source: local, checksum: null, user_meta: null }

    Wanted:
      type: object
      additionalProperties: false
      required: [ranges]
      properties:
        ranges: { type: array, items: { $ref: "#/components/schemas/BlockRange" } }
        zstd:
          type: integer
          minimum: 0
          maximum: 3
          default: 0
          description: The compression level, where 0 is none. Only `getBlocks` heeds it.
        fresh:
          type: boolean
          default: false
          description: Hashes the bytes as they are now, and corrects the hashes that the gateway remembers.

    BlockRange:
      type: object
      description: Whole blocks of one file. A range outside its file, or one that splits a block, is a 400.
      additionalProperties: false
      required: [file, offset, count, block]
      properties:
        file: { $ref: "#/components/schemas/Count", description: "A position in the manifest's `files`, from 0." }
        offset: { $ref: "#/components/schemas/Count", description: A multiple of `block`. }
        count:
          type: integer
          minimum: 1
          maximum: 18446744073709551615
          description: Bytes. A multiple of `block`, or all that remain of the file.
        block: { type: integer, enum: [16384, 262144], description: The size of each block. }

    Listing:
      type: object
      additionalProperties: false
      required: [snapshots]
      properties:
        snapshots:
          type: array
          description: By store, and in each store oldest first.
          items:
            oneOf:
              - { $ref: "#/components/schemas/Snapshot", unevaluatedProperties: false }
              - { $ref: "#/components/schemas/Broken" }
        without_snapshot:
          type: array
          description: The stores of groups that have a node and no snapshot yet. Left out if there are none.
          items: { $ref: "#/components/schemas/StoreName" }

    Broken:
      type: object
      description: A snapshot or a store that cannot be served.
      additionalProperties: false
      required: [store, directory, error]
      properties:
        store: { $ref: "#/components/schemas/StoreName" }
        directory: { type: [string, "null"], description: "`null` when the store itself is unreadable." }
        error: { type: string }
      examples:
        - store: server2/snapshot
          directory: snapshot_9
          error: server2/snapshot/snapshot_9 lists "data", which is missing

    Readers:
      type: object
      additionalProperties: false
      required: [readers]
      properties:
        readers:
          type: array
          description: Oldest first.
          items: { $ref: "#/components/schemas/ReaderStatus" }

    ReaderStatus:
      type: object
      additionalProperties: false
      required: [id, client, store, directory, size, bytes_sent, downloads, released,
                 age_seconds, idle_seconds]
      properties:
        id: { $ref: "#/components/schemas/ReaderId" }
        client: { type: string, description: The address that opened the reader. }
        store: { $ref: "#/components/schemas/StoreName" }
        directory: { type: string }
        size: { $ref: "#/components/schemas/Count" }
        bytes_sent: { $ref: "#/components/schemas/Count" }
        downloads: { $ref: "#/components/schemas/Count", description: Answers under way. }
        released: { type: boolean, description: A released reader is listed until its downloads end. }
        age_seconds: { type: number, minimum: 0 }
        idle_seconds: { type: number, minimum: 0 }

    Throttle:
      type: object
      additionalProperties: false
      required: [bytes_per_second]
      properties:
        bytes_per_second:
          type: [integer, "null"]
          minimum: 0
          maximum: 18446744073709551615
          description: Shared by all readers. `null` or 0 removes the limit.
      examples:
        - bytes_per_second: 52428800

    Problem:
      type: object
      description: RFC 9457, extended with JRaft's `RaftError` name and number.
      additionalProperties: false
      required: [type, title, status, detail, code, errno]
      properties:
        type: { type: string }
        title: { type: string }
        status: { type: integer, minimum: 400, maximum: 599 }
        detail: { type: string }
        code: { type: string, enum: [EREQUEST, ESTOP, EAGAIN, EPERM, EBUSY, ESTALE, ENOENT, EIO, EACCES] }
        errno: { type: integer, enum: [1000, 1001, 1002, 1008, 1009, 1011, 1012, 1014, 1016] }
        reason:
          type: string
          enum: [released, expired, too_old, evicted, disk_full, shutdown, tls_required]
          description: >-
            Why the reader ended, on a 404 for one that ended recently, or `tls_required` on the
            400 for plain HTTP on a TLS port. Later versions may add values.
      examples:
        - type: about:blank
          title: Not Found
          status: 404
          detail: snapshot_1 lists no file "date"
          code: ENOENT
          errno: 1012

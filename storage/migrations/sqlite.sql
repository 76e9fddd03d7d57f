-- Written by `make docs` from the migrations. Do not edit.
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);

INSERT INTO "alembic_version" VALUES('0014');

CREATE TABLE artifacts (
	sha256 VARCHAR NOT NULL, 
	size BIGINT NOT NULL, 
	used_at DOUBLE NOT NULL, 
	PRIMARY KEY (sha256)
);

CREATE TABLE baselines (
	seq INTEGER NOT NULL, 
	run_id VARCHAR NOT NULL, 
	name VARCHAR NOT NULL, 
	cell VARCHAR NOT NULL, 
	submitter VARCHAR NOT NULL, 
	note VARCHAR NOT NULL, 
	current BOOLEAN NOT NULL, 
	set_at DOUBLE NOT NULL, 
	job_id VARCHAR, 
	PRIMARY KEY (seq), 
	FOREIGN KEY(run_id) REFERENCES runs (id)
);

CREATE TABLE caches (
	"key" VARCHAR NOT NULL, 
	kind VARCHAR NOT NULL, 
	description VARCHAR NOT NULL, 
	sha256 VARCHAR NOT NULL, 
	size BIGINT NOT NULL, 
	updated_at DOUBLE NOT NULL, 
	PRIMARY KEY ("key")
);

CREATE TABLE engines (
	seq INTEGER NOT NULL, 
	id VARCHAR NOT NULL, 
	reuse_key VARCHAR, 
	sha256 VARCHAR NOT NULL, 
	created_at DOUBLE NOT NULL, 
	engine JSON NOT NULL, 
	PRIMARY KEY (seq), 
	UNIQUE (id)
);

CREATE TABLE events (
	seq INTEGER NOT NULL, 
	run_id VARCHAR NOT NULL, 
	job_id VARCHAR NOT NULL, 
	kind VARCHAR NOT NULL, 
	text VARCHAR NOT NULL, 
	at DOUBLE NOT NULL, 
	PRIMARY KEY (seq)
);

CREATE TABLE jobs (
	seq INTEGER NOT NULL, 
	id VARCHAR NOT NULL, 
	run_id VARCHAR NOT NULL, 
	kind VARCHAR NOT NULL, 
	status VARCHAR NOT NULL, 
	route VARCHAR NOT NULL, 
	model VARCHAR NOT NULL, 
	cell VARCHAR NOT NULL, 
	runtime VARCHAR NOT NULL, 
	precision VARCHAR NOT NULL, 
	ready BOOLEAN NOT NULL, 
	priority INTEGER NOT NULL, 
	round INTEGER NOT NULL, 
	attempts INTEGER NOT NULL, 
	attempts_left INTEGER NOT NULL, 
	created_at DOUBLE NOT NULL, 
	depends_on VARCHAR, 
	lease VARCHAR, 
	worker VARCHAR, 
	gpu VARCHAR, 
	toolchain VARCHAR, 
	engine_id VARCHAR, 
	shapes VARCHAR, 
	verified BOOLEAN, 
	lease_expires DOUBLE, 
	started_at DOUBLE, 
	finished_at DOUBLE, 
	median_ms DOUBLE, 
	p99_ms DOUBLE, 
	throughput_qps DOUBLE, 
	progress JSON, 
	error JSON, 
	spec JSON NOT NULL, 
	outcome JSON, entry VARCHAR, entry_facts JSON, 
	PRIMARY KEY (seq), 
	UNIQUE (id), 
	FOREIGN KEY(run_id) REFERENCES runs (id)
);

CREATE TABLE name_moves (
	seq INTEGER NOT NULL, 
	name VARCHAR NOT NULL, 
	version INTEGER, 
	replaces INTEGER, 
	action VARCHAR NOT NULL, 
	engines JSON NOT NULL, 
	run_id VARCHAR, 
	submitter VARCHAR NOT NULL, 
	asked_at DOUBLE NOT NULL, 
	moved_at DOUBLE NOT NULL, given_to VARCHAR, 
	PRIMARY KEY (seq), 
	FOREIGN KEY(run_id) REFERENCES runs (id)
);

CREATE TABLE name_requests (
	run_id VARCHAR NOT NULL, 
	name VARCHAR NOT NULL, 
	outcome JSON, 
	PRIMARY KEY (run_id), 
	FOREIGN KEY(run_id) REFERENCES runs (id)
);

CREATE TABLE plans (
	run_id VARCHAR NOT NULL, 
	state VARCHAR NOT NULL, 
	verdict VARCHAR, 
	revision INTEGER NOT NULL, 
	ended_jobs INTEGER NOT NULL, 
	stepped_at DOUBLE NOT NULL, 
	error JSON, 
	"plan" JSON, attempts INTEGER DEFAULT '0' NOT NULL, lease_expires DOUBLE, before_retry JSON, 
	PRIMARY KEY (run_id), 
	FOREIGN KEY(run_id) REFERENCES runs (id)
);

CREATE TABLE points (
	seq INTEGER NOT NULL, 
	run_id VARCHAR NOT NULL, 
	suite VARCHAR NOT NULL, 
	cell VARCHAR NOT NULL, 
	at DOUBLE NOT NULL, 
	point JSON NOT NULL, 
	PRIMARY KEY (seq), 
	CONSTRAINT uq_points_run UNIQUE (run_id, cell), 
	FOREIGN KEY(run_id) REFERENCES runs (id)
);

CREATE TABLE runs (
	seq INTEGER NOT NULL, 
	id VARCHAR NOT NULL, 
	kind VARCHAR NOT NULL, 
	name VARCHAR NOT NULL, 
	submitter VARCHAR NOT NULL, 
	created_at DOUBLE NOT NULL, 
	request JSON NOT NULL, 
	notes JSON NOT NULL, 
	decision JSON, commit_sha VARCHAR, trial BOOLEAN DEFAULT 0 NOT NULL, 
	PRIMARY KEY (seq), 
	UNIQUE (id)
);

CREATE TABLE samples (
	job_id VARCHAR NOT NULL, 
	series VARCHAR NOT NULL, 
	milliseconds BLOB NOT NULL, 
	PRIMARY KEY (job_id, series), 
	FOREIGN KEY(job_id) REFERENCES jobs (id)
);

CREATE TABLE schedules (
	name VARCHAR NOT NULL, 
	cron VARCHAR NOT NULL, 
	timezone VARCHAR NOT NULL, 
	file VARCHAR NOT NULL, 
	next_at DOUBLE NOT NULL, 
	reported BOOLEAN NOT NULL, 
	last_run_id VARCHAR, 
	last_error VARCHAR, reporting_until DOUBLE, rebuild BOOLEAN DEFAULT 0 NOT NULL, files JSON, project VARCHAR, 
	PRIMARY KEY (name)
);

CREATE TABLE tags (
	run_id VARCHAR NOT NULL, 
	name VARCHAR NOT NULL, 
	value VARCHAR NOT NULL, 
	PRIMARY KEY (run_id, name), 
	FOREIGN KEY(run_id) REFERENCES runs (id)
);

CREATE TABLE tokens (
	name VARCHAR NOT NULL, 
	role VARCHAR NOT NULL, 
	sha256 VARCHAR NOT NULL, 
	created_by VARCHAR NOT NULL, 
	created_at DOUBLE NOT NULL, 
	expires_at DOUBLE, 
	PRIMARY KEY (name), 
	UNIQUE (sha256)
);

CREATE TABLE workers (
	name VARCHAR NOT NULL, 
	pid INTEGER NOT NULL, 
	state VARCHAR NOT NULL, 
	offer JSON NOT NULL, 
	heartbeat_expires DOUBLE NOT NULL, 
	heartbeat_at DOUBLE NOT NULL, problem VARCHAR, up_at DOUBLE DEFAULT '0' NOT NULL, 
	PRIMARY KEY (name)
);

CREATE INDEX ix_runs_kind ON runs (kind);

CREATE INDEX ix_jobs_claim ON jobs (status, ready, route);

CREATE INDEX ix_jobs_run ON jobs (run_id, seq);

CREATE INDEX ix_jobs_status ON jobs (status, seq);

CREATE INDEX ix_jobs_model ON jobs (model, seq);

CREATE INDEX ix_jobs_worker ON jobs (worker, seq);

CREATE INDEX ix_jobs_kind ON jobs (kind, seq);

CREATE INDEX ix_events_run ON events (run_id, seq);

CREATE INDEX ix_events_job ON events (job_id, seq);

CREATE INDEX ix_engines_reuse_key ON engines (reuse_key);

CREATE INDEX ix_baselines_name ON baselines (name, cell);

CREATE INDEX ix_points_cell ON points (suite, cell, at);

CREATE INDEX ix_jobs_gpu ON jobs (gpu, seq);

CREATE INDEX ix_jobs_toolchain ON jobs (toolchain, seq);

CREATE INDEX ix_jobs_precision ON jobs (precision, seq);

CREATE INDEX ix_jobs_alike ON jobs (model, kind, precision, seq);

CREATE INDEX ix_jobs_finished ON jobs (finished_at);

CREATE INDEX ix_runs_kind_seq ON runs (kind, seq);

CREATE INDEX ix_runs_name ON runs (name, seq);

CREATE VIEW trtq_layers AS 
            SELECT j.seq, j.id AS job_id, j.run_id, r.name AS label, j.model, j.cell, j.round,
        j.runtime, j.toolchain, j."precision", j.shapes, j.gpu, j.worker, strftime('%Y-%m-%dT%H:%M:%fZ', j.finished_at, 'unixepoch') AS finished_at,
                json_extract(item.value, '$.name') AS layer, json_extract(item.value, '$.ms') AS median_ms, json_extract(item.value, '$.mean_ms') AS mean_ms
            FROM jobs j JOIN runs r ON r.id = j.run_id  CROSS JOIN json_each(j.outcome, '$.benchmark.layers') AS item
            WHERE j.median_ms IS NOT NULL;

CREATE VIEW trtq_outputs AS 
            SELECT j.seq, j.id AS job_id, j.run_id, r.name AS label, j.model, j.cell, j.round,
        j.runtime, j.toolchain, j."precision", j.shapes, j.gpu, j.worker, strftime('%Y-%m-%dT%H:%M:%fZ', j.finished_at, 'unixepoch') AS finished_at, json_extract(item.value, '$.name') AS output, json_extract(item.value, '$.passed') AS passed, json_extract(item.value, '$.max_abs_error') AS max_abs_error, json_extract(item.value, '$.relative_error') AS relative_error, json_extract(item.value, '$.mismatched') AS mismatched, json_extract(item.value, '$.elements') AS elements, json_extract(item.value, '$.problem') AS problem
            FROM jobs j JOIN runs r ON r.id = j.run_id  CROSS JOIN json_each(j.outcome, '$.accuracy.outputs') AS item
            WHERE j.verified IS NOT NULL;

CREATE INDEX ix_plans_state ON plans (state);

CREATE VIEW trtq_workers AS 
        SELECT w.name AS worker,
            CASE WHEN w.heartbeat_expires < ((julianday('now') - 2440587.5) * 86400.0) THEN 'offline'
                WHEN w.state <> 'up' THEN w.state
                WHEN EXISTS (SELECT 1 FROM jobs j WHERE j.status = 'running'
                    AND j.worker || '' = w.name) THEN 'busy'
                ELSE 'idle' END AS state,
            json_extract(w.offer, '$.host') AS host, json_extract(w.offer, '$.gpu.name') AS gpu,
            json_extract(w.offer, '$.gpu.driver') AS driver,
            strftime('%Y-%m-%dT%H:%M:%fZ', w.heartbeat_at, 'unixepoch') AS heartbeat_at, w.problem
        FROM workers w;

CREATE VIEW trtq_metrics AS 
        SELECT j.seq, j.id AS job_id, j.run_id, r.name AS label, j.model, j.cell, j.round,
            j.runtime, j.toolchain, j."precision", j.shapes, j.gpu, j.worker,
            strftime('%Y-%m-%dT%H:%M:%fZ', j.finished_at, 'unixepoch') AS finished_at,
            figure.key AS metric, CAST(figure.value AS double precision) AS value,
            (SELECT group_concat(covered.value, ', ')
            FROM json_each(j.outcome, '$.accuracy.metric_outputs') AS covers,
                json_each(covers.value) AS covered WHERE covers.key = figure.key) AS outputs,
            (SELECT group_concat(json_extract(item.value, '$.requirement'), ', ') FROM (SELECT 1) one CROSS JOIN json_each(j.outcome, '$.accuracy.requirements') AS item
        WHERE json_extract(item.value, '$.metric') = figure.key)
                AS requirement,
            (SELECT min(json_extract(item.value, '$.passed')) FROM (SELECT 1) one CROSS JOIN json_each(j.outcome, '$.accuracy.requirements') AS item
        WHERE json_extract(item.value, '$.metric') = figure.key)
                AS passed,
            json_extract(j.outcome, '$.accuracy.samples') AS samples,
            json_extract(j.outcome, '$.accuracy.data_digest') AS data_digest
        FROM jobs j JOIN runs r ON r.id = j.run_id  CROSS JOIN json_each(j.outcome, '$.accuracy.metrics') AS figure
        WHERE j.kind IN ('benchmark', 'refit');

CREATE INDEX ix_runs_commit_sha ON runs (commit_sha);

CREATE INDEX ix_tags_value ON tags (name, value);

CREATE VIEW trtq_runs AS SELECT old.*, r.commit_sha, (SELECT group_concat(t.name || '=' || t.value, ',')
        FROM tags t WHERE t.run_id = r.id) AS tags, r.trial FROM (SELECT r.seq, r.id AS run_id, r.kind, r.name AS label, r.submitter,
            strftime('%Y-%m-%dT%H:%M:%fZ', r.created_at, 'unixepoch') AS created_at,
            (SELECT CASE
                WHEN count(CASE WHEN j.status IN ('queued', 'running') THEN 1 END) > 0 OR p.state = 'open' THEN
                    CASE WHEN count(CASE WHEN j.status IN ('queued', 'skipped') THEN 1 END) = count(*)
                    THEN 'queued' ELSE 'running' END
                WHEN p.state = 'cancelled' THEN 'cancelled'
                WHEN p.state = 'failed' OR count(CASE WHEN j.status IN ('failed') THEN 1 END) > 0 THEN 'failed'
                WHEN count(CASE WHEN j.status IN ('cancelled') THEN 1 END) > 0 THEN 'cancelled'
                WHEN count(CASE WHEN j.status IN ('succeeded') THEN 1 END) > 0 THEN 'succeeded'
                WHEN count(*) = 0 AND p.state = 'decided' THEN 'succeeded'
                ELSE 'skipped' END
            FROM jobs j WHERE j.run_id = r.id) AS status,
            (SELECT count(*) FROM jobs j WHERE j.run_id = r.id) AS jobs,
            CAST(p.verdict AS text) AS verdict,
            json_extract(r.decision, '$.change') AS change
        FROM runs r LEFT JOIN plans p ON p.run_id = r.id) old JOIN runs r ON r.id = old.run_id;

CREATE VIEW trtq_tags AS SELECT run_id, name AS tag, value FROM tags;

CREATE INDEX ix_name_moves_name ON name_moves (name, seq);

CREATE INDEX ix_jobs_entry ON jobs (entry, seq);

CREATE INDEX ix_runs_nights ON runs (kind, trial, name, seq);

CREATE INDEX ix_plans_verdict ON plans (verdict);

CREATE INDEX ix_jobs_engine ON jobs (engine_id, verified, seq);

CREATE VIEW trtq_jobs AS SELECT old.*, (SELECT j.id FROM jobs j WHERE j.engine_id = old.engine_id AND j.verified = false
        AND j.kind <> 'refit' ORDER BY j.seq LIMIT 1) AS found_wrong_by FROM (SELECT old.*, (SELECT json_extract(j.outcome, '$.benchmark.energy.joules_per_sample') FROM jobs j WHERE j.seq = old.seq
        AND CAST(j.outcome AS text) LIKE '%joules_per_sample%') AS joules_per_sample, (SELECT json_extract(j.outcome, '$.benchmark.energy.watts') FROM jobs j WHERE j.seq = old.seq
        AND CAST(j.outcome AS text) LIKE '%joules_per_sample%') AS watts FROM (SELECT old.*, r.commit_sha, (SELECT group_concat(t.name || '=' || t.value, ',')
        FROM tags t WHERE t.run_id = r.id) AS tags, r.trial FROM (SELECT j.seq, j.id AS job_id, j.run_id, r.name AS label, j.model, j.cell, j.round,
        j.runtime, j.toolchain, j."precision", j.shapes, j.gpu, j.worker, j.kind, j.status, j.attempts, r.submitter,
                strftime('%Y-%m-%dT%H:%M:%fZ', j.created_at, 'unixepoch') AS created_at, strftime('%Y-%m-%dT%H:%M:%fZ', j.started_at, 'unixepoch') AS started_at,
                strftime('%Y-%m-%dT%H:%M:%fZ', j.finished_at, 'unixepoch') AS finished_at,
                j.started_at - coalesce(parent.finished_at, j.created_at) AS wait_seconds,
                j.finished_at - j.started_at AS run_seconds,
                j.verified, j.median_ms, j.p99_ms, j.throughput_qps, j.engine_id, json_extract(j.outcome, '$.benchmark.iterations') AS iterations, json_extract(j.outcome, '$.benchmark.stable') AS stable, json_extract(j.outcome, '$.benchmark.mode.cuda_graph') AS cuda_graph, json_extract(j.outcome, '$.benchmark.mode.include_copies') AS include_copies, json_extract(j.outcome, '$.benchmark.mode.streams') AS streams, json_extract(j.outcome, '$.benchmark.environment.driver') AS driver, json_extract(j.outcome, '$.benchmark.memory.total') AS memory_bytes, json_extract(j.outcome, '$.engine.bytes') AS engine_bytes, json_extract(j.outcome, '$.engine.reused') AS engine_reused, json_extract(j.outcome, '$.engine.build_seconds') AS build_seconds,
                json_extract(j.error, '$.kind') AS error_kind, json_extract(j.error, '$.message') AS error_message
            FROM jobs j JOIN runs r ON r.id = j.run_id  LEFT JOIN jobs parent ON parent.id = j.depends_on) old JOIN runs r ON r.id = old.run_id) old) old;


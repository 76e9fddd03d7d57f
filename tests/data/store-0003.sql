-- A SQLite store as schema 0003 wrote it. Every later version must open it whole. Do not edit.
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0003');
CREATE TABLE artifacts (
	sha256 VARCHAR NOT NULL, 
	size BIGINT NOT NULL, 
	used_at DOUBLE NOT NULL, 
	PRIMARY KEY (sha256)
);
INSERT INTO "artifacts" VALUES('7e2d972f2280ae0b957d94e874465a9f5bdf130eed76e80c7408b1119f6ffe47',8294,1.79820414731401658058e+09);
INSERT INTO "artifacts" VALUES('bb1d33f48b945c16a65120ba2a51e141610431e5fbef0d7d42a05d0bd0a673ad',248,1.79820413163399696354e+09);
INSERT INTO "artifacts" VALUES('405eaf70e990a87665efb332f721494fb71cb56b02b3cb4adf628535b95c8864',13924,1.79820413164099740977e+09);
INSERT INTO "artifacts" VALUES('ce5d19b1ec7512b1ec82889e498b91efd8938528cd49f169d1e889fddfc0f8ee',165,1.79820413382799029356e+09);
INSERT INTO "artifacts" VALUES('4410f3619325960975504416d57c1e967d2719cbe789f18ee4d4cc5e9e3e5fc3',584,1.79820414937499904631e+09);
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
INSERT INTO "baselines" VALUES(1,'e62fe45e8e65c58a','release','','ci','',1,1.79820414134423589708e+09,NULL);
INSERT INTO "baselines" VALUES(2,'5f282c75bcbfed74','nightly','linear / onnxruntime','ci','first run',1,1798204150.56623,NULL);
CREATE TABLE caches (
	"key" VARCHAR NOT NULL, 
	kind VARCHAR NOT NULL, 
	description VARCHAR NOT NULL, 
	sha256 VARCHAR NOT NULL, 
	size BIGINT NOT NULL, 
	updated_at DOUBLE NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "caches" VALUES('693facf12e871e76','reference','onnxruntime 1.32.0','4410f3619325960975504416d57c1e967d2719cbe789f18ee4d4cc5e9e3e5fc3',584,1.79820413840940642358e+09);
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
INSERT INTO "engines" VALUES(1,'52a9220bf54662d0','e2e7f92cf3722f81dd9b70187aed384bd4238fd19e4782bbd4c26cea42854aa8','405eaf70e990a87665efb332f721494fb71cb56b02b3cb4adf628535b95c8864',1.79820413167607545852e+09,'{"id":"52a9220bf54662d0","bytes":13924,"reused":false,"sha256":"405eaf70e990a87665efb332f721494fb71cb56b02b3cb4adf628535b95c8864","build_seconds":0.248,"parent_id":null,"has_weights":true,"toolchain":{"flavour":"tensorrt_rtx","version":"1.4.0.76"},"gpu":null,"job_id":"7e9dbcf008ef1977","spec":{"version":1,"kind":"build","requested":{"label":"built"},"model":{"name":"linear.onnx","files":{"model/model.onnx":"7e2d972f2280ae0b957d94e874465a9f5bdf130eed76e80c7408b1119f6ffe47"},"entry":"model/model.onnx","function":null,"inputs":[{"name":"x","dtype":"float32","shape":[4,64],"holds_shape":false,"index_limit":null}],"outputs":[{"name":"y","dtype":"float32","shape":[4,32],"holds_shape":false,"index_limit":null}],"precision":"fp32"},"plan":{"profiles":[],"shapes":{"x":[4,64]},"notes":[]},"files":{},"engine_id":null,"cold":false,"benchmark_follows":false},"route":"{\"on\":{\"toolchain\":\"tensorrt-rtx-1.4.0.76\"},\"gpu\":true}","snapshots":{"version":1,"engine":null,"parser":{"api":"tensorrt_rtx.OnnxParser 1.4.0.76","model_file":"linear.onnx","model_sha256":"7e2d972f2280ae0b957d94e874465a9f5bdf130eed76e80c7408b1119f6ffe47","data_type":"fp32","verbosity":"info","flags":["NATIVE_INSTANCENORM"]},"builder":{"requested":{},"read_back":{"flags":["TF32"],"optimization_level":3,"avg_timing_iterations":1,"max_tactics":-1,"max_aux_streams":-1,"profiling_verbosity":"DETAILED","tiling_level":"NONE","tiling_l2_limit":0,"tactic_sources":["EDGE_MASK_CONVOLUTIONS","JIT_CONVOLUTIONS"],"memory_pools":{"WORKSPACE":68719476736,"TACTIC_DRAM":68719476736,"TACTIC_SHARED_MEMORY":1073741824},"preview_features":["PROFILE_SHARING_0806","RUNTIME_ACTIVATION_RESIZE_10_10"],"compute_capabilities":[],"profile_stream":false,"serialize_plugins":[],"optimization_profiles":0},"profiles":[]},"network":{"name":"Unnamed Network 0","flags":["STRONGLY_TYPED"],"num_layers":2,"layers":[{"name":"w","type":"CONSTANT"},{"name":"project","type":"MATRIX_MULTIPLY"}],"inputs":[{"name":"x","dtype":"float32","shape":[4,64],"dimension_names":[null,null],"formats":["LINEAR","CHW2","HWC8","CHW4","CHW16","CHW32","DHWC8","CDHW32","HWC","DLA_LINEAR","DLA_HWC4","HWC16","DHWC"],"location":null,"is_shape_tensor":false,"is_execution_tensor":true}],"outputs":[{"name":"y","dtype":"float32","shape":[4,32],"dimension_names":[null,null],"formats":["LINEAR","CHW2","HWC8","CHW4","CHW16","CHW32","DHWC8","CDHW32","HWC","DLA_LINEAR","DLA_HWC4","HWC16","DHWC"],"location":null,"is_shape_tensor":false,"is_execution_tensor":true}]}},"files":{"network":"bb1d33f48b945c16a65120ba2a51e141610431e5fbef0d7d42a05d0bd0a673ad"}}');
CREATE TABLE events (
	seq INTEGER NOT NULL, 
	run_id VARCHAR NOT NULL, 
	job_id VARCHAR NOT NULL, 
	kind VARCHAR NOT NULL, 
	text VARCHAR NOT NULL, 
	at DOUBLE NOT NULL, 
	PRIMARY KEY (seq)
);
INSERT INTO "events" VALUES(1,'6682024895db2c3e','7e9dbcf008ef1977','state','Started on host-cpu.',1.79820413111701369289e+09);
INSERT INTO "events" VALUES(2,'6682024895db2c3e','7e9dbcf008ef1977','phase','Parsing',1.79820413132842373852e+09);
INSERT INTO "events" VALUES(13,'6682024895db2c3e','7e9dbcf008ef1977','phase','Building',1.7982041313444085121e+09);
INSERT INTO "events" VALUES(14,'6682024895db2c3e','7e9dbcf008ef1977','phase','  Building engine',1.79820413134442949297e+09);
INSERT INTO "events" VALUES(15,'6682024895db2c3e','7e9dbcf008ef1977','phase','    Cloning network graph',1.79820413134444594387e+09);
INSERT INTO "events" VALUES(16,'6682024895db2c3e','7e9dbcf008ef1977','phase','    Preparing graph for optimization',1.79820413134446334835e+09);
INSERT INTO "events" VALUES(17,'6682024895db2c3e','7e9dbcf008ef1977','phase','    Building engine from subgraph',1.79820413134447979926e+09);
INSERT INTO "events" VALUES(31,'6682024895db2c3e','7e9dbcf008ef1977','phase','Saving the engine',1798204131.59464);
INSERT INTO "events" VALUES(32,'6682024895db2c3e','7e9dbcf008ef1977','state','Succeeded.',1.7982041316806077957e+09);
INSERT INTO "events" VALUES(33,'9401ac15f59cda04','7fc008a4f8857792','state','Started on host-cpu.',1.79820413392066407202e+09);
INSERT INTO "events" VALUES(34,'9401ac15f59cda04','7fc008a4f8857792','phase','Parsing',1.79820413460874462124e+09);
INSERT INTO "events" VALUES(49,'9401ac15f59cda04','7fc008a4f8857792','state','Failed: tensorrt-rtx-1.4.0.76 does not support the model: node ''the_odd_one'' (Mystery): Op type Mystery is not supported in TensorRT-RTX.',1798204134.69408);
INSERT INTO "events" VALUES(50,'e62fe45e8e65c58a','1824c136fa4a9981','state','Started on host-cpu.',1.79820413685152554516e+09);
INSERT INTO "events" VALUES(51,'e62fe45e8e65c58a','1824c136fa4a9981','phase','Loading the model',1.7982041381582903862e+09);
INSERT INTO "events" VALUES(52,'e62fe45e8e65c58a','1824c136fa4a9981','phase','Verifying',1.79820413819204926496e+09);
INSERT INTO "events" VALUES(53,'e62fe45e8e65c58a','1824c136fa4a9981','phase','Measuring',1.79820413843985390666e+09);
INSERT INTO "events" VALUES(54,'e62fe45e8e65c58a','1824c136fa4a9981','phase','Timing layers',1.79820413844339847559e+09);
INSERT INTO "events" VALUES(55,'e62fe45e8e65c58a','1824c136fa4a9981','state','Succeeded.',1.79820413857119798658e+09);
INSERT INTO "events" VALUES(56,'5f282c75bcbfed74','d94611ffc29543d2','state','Started on host-cpu.',1.79820414748062276837e+09);
INSERT INTO "events" VALUES(57,'5f282c75bcbfed74','d94611ffc29543d2','phase','Loading the model',1.79820414925032544132e+09);
INSERT INTO "events" VALUES(58,'5f282c75bcbfed74','d94611ffc29543d2','phase','Verifying',1.79820414925737214091e+09);
INSERT INTO "events" VALUES(59,'5f282c75bcbfed74','d94611ffc29543d2','phase','Measuring',1.79820414927240657806e+09);
INSERT INTO "events" VALUES(60,'5f282c75bcbfed74','d94611ffc29543d2','phase','Timing layers',1.79820414928515434271e+09);
INSERT INTO "events" VALUES(61,'5f282c75bcbfed74','d94611ffc29543d2','state','Succeeded.',1.79820414946994304658e+09);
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
	outcome JSON, 
	PRIMARY KEY (seq), 
	UNIQUE (id), 
	FOREIGN KEY(run_id) REFERENCES runs (id)
);
INSERT INTO "jobs" VALUES(1,'7e9dbcf008ef1977','6682024895db2c3e','build','succeeded','{"on":{"worker":"host-cpu"}}','linear.onnx','','tensorrt','fp32',1,5,1,1,2,1.79820413102145218843e+09,NULL,NULL,'host-cpu',NULL,'tensorrt-rtx-1.4.0.76','52a9220bf54662d0',NULL,NULL,NULL,1.79820413111701369289e+09,1.7982041316806077957e+09,NULL,NULL,NULL,NULL,NULL,'{"kind":"build","requested":{"label":"built"},"model":{"name":"linear.onnx","files":{"model/model.onnx":"7e2d972f2280ae0b957d94e874465a9f5bdf130eed76e80c7408b1119f6ffe47"},"entry":"model/model.onnx","inputs":[{"name":"x","dtype":"float32","shape":[4,64]}],"outputs":[{"name":"y","dtype":"float32","shape":[4,32]}]},"plan":{"shapes":{"x":[4,64]}},"version":1}','{"toolchain":{"flavour":"tensorrt_rtx","version":"1.4.0.76"},"engine":{"id":"52a9220bf54662d0","bytes":13924,"reused":false,"sha256":"405eaf70e990a87665efb332f721494fb71cb56b02b3cb4adf628535b95c8864","build_seconds":0.248,"parent_id":null,"has_weights":true},"accuracy":null,"benchmark":null,"support":null,"snapshots":null,"phases":[{"name":"Parsing","depth":0,"start":0.0316,"end":0.0394},{"name":"Building","depth":0,"start":0.0441,"end":0.2928},{"name":"Building engine","depth":1,"start":0.0445,"end":0.1162},{"name":"Cloning network graph","depth":2,"start":0.0446,"end":0.0447},{"name":"Preparing graph for optimization","depth":2,"start":0.0448,"end":0.0452},{"name":"Building engine from subgraph","depth":2,"start":0.0453,"end":0.1102},{"name":"Optimizing graph","depth":3,"start":0.0454,"end":0.0459},{"name":"Computing profile costs","depth":3,"start":0.0461,"end":0.1102},{"name":"Saving the engine","depth":0,"start":0.2928,"end":0.2931}],"caches":[],"notes":[],"files":{"network":"bb1d33f48b945c16a65120ba2a51e141610431e5fbef0d7d42a05d0bd0a673ad"},"gpu_held":null}');
INSERT INTO "jobs" VALUES(2,'63d715f1dfec0946','6682024895db2c3e','benchmark','skipped','{"on":{"worker":"host-cpu","toolchain":"tensorrt-rtx-1.4.0.76"},"gpu":true}','linear.onnx','','tensorrt','fp32',1,5,1,0,3,1.79820413102145218843e+09,'7e9dbcf008ef1977',NULL,NULL,NULL,NULL,'52a9220bf54662d0',NULL,NULL,NULL,NULL,1.79820413102145218843e+09,NULL,NULL,NULL,NULL,'{"kind":"no_gpu","message":"there is no GPU to run the engine on, so it was neither verified nor measured.","hint":"a host with an NVIDIA GPU, or --runtime onnxruntime to measure on the CPU","phase":null,"signal":null,"log_tail":[]}','{"kind":"benchmark","requested":{"label":"built"},"model":{"name":"linear.onnx","files":{"model/model.onnx":"7e2d972f2280ae0b957d94e874465a9f5bdf130eed76e80c7408b1119f6ffe47"},"entry":"model/model.onnx","inputs":[{"name":"x","dtype":"float32","shape":[4,64]}],"outputs":[{"name":"y","dtype":"float32","shape":[4,32]}]},"plan":{"shapes":{"x":[4,64]}},"version":1}',NULL);
INSERT INTO "jobs" VALUES(3,'7fc008a4f8857792','9401ac15f59cda04','check','failed','{"on":{"worker":"host-cpu"}}','unsupported_op.onnx','','tensorrt','fp32',1,5,1,1,2,1.79820413384022569653e+09,NULL,NULL,'host-cpu',NULL,'tensorrt-rtx-1.4.0.76',NULL,NULL,NULL,NULL,1.79820413392066407202e+09,1798204134.69408,NULL,NULL,NULL,NULL,'{"kind":"unsupported_model","message":"tensorrt-rtx-1.4.0.76 does not support the model: node ''the_odd_one'' (Mystery): Op type Mystery is not supported in TensorRT-RTX.","hint":"trtq check MODEL lists every node; replace them, or load a plugin with --plugins","phase":null,"signal":null,"log_tail":["[I] ----------------------------------------------------------------","[I] Input filename:   home/scratch/tmpkpqhqs8c/model/model.onnx","[I] ONNX IR version:  0.0.8","[I] Opset version:    17","[I] Producer name:","[I] Producer version:","[I] Domain:","[I] Model version:    0","[I] Doc string:","[I] ----------------------------------------------------------------","[E] ModelImporter.cpp:138: While parsing node number 1 [Mystery -> \"b\"]:","[E] ModelImporter.cpp:140: --- Begin node ---\ninput: \"a\"\noutput: \"b\"\nname: \"the_odd_one\"\nop_type: \"Mystery\"\ndomain: \"com.example\"","[E] ModelImporter.cpp:141: --- End node ---","[E] ModelImporter.cpp:149: ERROR: ModelImporter.cpp:291 In function parseNodeStaticCheck:\n[1] Op type Mystery is not supported in TensorRT-RTX."]}','{"kind":"check","requested":{"label":"checked"},"model":{"name":"unsupported_op.onnx","files":{"model/model.onnx":"ce5d19b1ec7512b1ec82889e498b91efd8938528cd49f169d1e889fddfc0f8ee"},"entry":"model/model.onnx","inputs":[{"name":"x","dtype":"float32","shape":[1,8]}],"outputs":[{"name":"y","dtype":"float32","shape":[1,8]}]},"version":1}','{"toolchain":{"flavour":"tensorrt_rtx","version":"1.4.0.76"},"engine":null,"accuracy":null,"benchmark":null,"support":{"supported":false,"supported_subgraphs":2,"unsupported_subgraphs":1,"subgraphs":[{"supported":true,"nodes":["before"]},{"supported":false,"nodes":["the_odd_one"]},{"supported":true,"nodes":["after"]}],"errors":[{"node":"the_odd_one","op":"Mystery","message":"Op type Mystery is not supported in TensorRT-RTX."}]},"snapshots":{"version":1,"parser":{"api":"tensorrt_rtx.OnnxParser 1.4.0.76","model_file":"unsupported_op.onnx","model_sha256":"ce5d19b1ec7512b1ec82889e498b91efd8938528cd49f169d1e889fddfc0f8ee","data_type":"fp32","verbosity":"info","flags":["NATIVE_INSTANCENORM"]}},"phases":[{"name":"Parsing","depth":0,"start":0.0402,"end":0.054}],"caches":[],"notes":[],"files":{},"gpu_held":null}');
INSERT INTO "jobs" VALUES(4,'1824c136fa4a9981','e62fe45e8e65c58a','benchmark','succeeded','{"on":{"worker":"host-cpu"},"tensorrt":false}','linear.onnx','','onnxruntime','fp32',1,5,1,1,2,1.79820413677087712284e+09,NULL,NULL,'host-cpu',NULL,NULL,NULL,'x:4x64',1,NULL,1.79820413685152554516e+09,1.79820413857119798658e+09,2.93904999271035194396e-02,7.48810023069381713867e-02,28703.8763418235,NULL,NULL,'{"kind":"benchmark","requested":{"runtime":"onnxruntime","warmup_ms":1.0,"iterations":10,"label":"measured"},"model":{"name":"linear.onnx","files":{"model/model.onnx":"7e2d972f2280ae0b957d94e874465a9f5bdf130eed76e80c7408b1119f6ffe47"},"entry":"model/model.onnx","inputs":[{"name":"x","dtype":"float32","shape":[4,64]}],"outputs":[{"name":"y","dtype":"float32","shape":[4,32]}]},"plan":{"shapes":{"x":[4,64]}},"version":1}','{"toolchain":null,"engine":null,"accuracy":{"passed":true,"reason":null,"reference":"onnxruntime 1.32.0","precision":"fp32","rtol":0.001,"atol":null,"outputs":[{"name":"y","passed":true,"problem":null,"max_abs_error":0.0,"relative_error":0.0,"mismatched":0,"elements":128}]},"benchmark":{"runtime":"onnxruntime","median_ms":0.02939049992710352,"p99_ms":0.07488100230693817,"throughput_qps":28703.8763418235,"iterations":10,"stable":false,"sampling_seconds":0.003239004000533896,"mode":{"cuda_graph":false,"include_copies":false,"streams":1},"shapes":{"x":[4,64]},"inputs_digest":"82a85d0348990195","latency":{"min":0.02609900012612343,"median":0.02939049992710352,"mean":0.0348385002464056,"p90":0.047568999230861664,"p95":0.07488100230693817,"p99":0.07488100230693817,"max":0.07488100230693817,"variation":0.4198648717435862},"compute":{"min":0.02609900012612343,"median":0.02939049992710352,"mean":0.0348385002464056,"p90":0.047568999230861664,"p95":0.07488100230693817,"p99":0.07488100230693817,"max":0.07488100230693817,"variation":0.4198648717435862},"enqueue":null,"h2d":null,"d2h":null,"memory":null,"load_seconds":0.032226208999418304,"layers":[{"name":"project","ms":0.025,"mean_ms":0.023399999999999997,"sources":[]}],"layer_iterations":5,"environment":{"host":"host","cpu":"AMD EPYC","runtime_version":"1.32.0","gpu":null,"gpu_uuid":null,"driver":null,"cuda":null,"sm_clock_mhz":null,"max_sm_clock_mhz":null,"memory_clock_mhz":null,"temperature_c":null,"power_w":null,"power_limit_w":null,"throttle_reasons":[],"other_processes":null},"warnings":["The median did not settle: samples vary by 42.0%. Measure for longer (--duration), or on a quieter machine."]},"support":null,"snapshots":null,"phases":[{"name":"Loading the model","depth":0,"start":0.0244,"end":0.0572},{"name":"Verifying","depth":0,"start":0.0582,"end":0.3059},{"name":"Measuring","depth":0,"start":0.306,"end":0.3094},{"name":"Timing layers","depth":0,"start":0.3096,"end":0.3203}],"caches":[],"notes":[],"files":{"outputs":"4410f3619325960975504416d57c1e967d2719cbe789f18ee4d4cc5e9e3e5fc3"},"gpu_held":null}');
INSERT INTO "jobs" VALUES(5,'d94611ffc29543d2','5f282c75bcbfed74','benchmark','succeeded','{"on":{"worker":"host-cpu"},"tensorrt":false}','linear.onnx','linear / onnxruntime','onnxruntime','fp32',1,2,1,1,2,1.79820414733776068683e+09,NULL,NULL,'host-cpu',NULL,NULL,NULL,'x:4x64',1,NULL,1.79820414748062276837e+09,1.79820414946994304658e+09,2.66500003635883331298e-02,3.63779999315738677978e-02,3.48190628491498428047e+04,NULL,NULL,'{"kind":"benchmark","requested":{"runtime":"onnxruntime","warmup_ms":1.0,"iterations":10,"rounds":1,"priority":2},"model":{"name":"linear.onnx","files":{"model/model.onnx":"7e2d972f2280ae0b957d94e874465a9f5bdf130eed76e80c7408b1119f6ffe47"},"entry":"model/model.onnx","inputs":[{"name":"x","dtype":"float32","shape":[4,64]}],"outputs":[{"name":"y","dtype":"float32","shape":[4,32]}]},"plan":{"shapes":{"x":[4,64]}},"cold":true,"version":1}','{"toolchain":null,"engine":null,"accuracy":{"passed":true,"reason":null,"reference":"onnxruntime 1.32.0","precision":"fp32","rtol":0.001,"atol":null,"outputs":[{"name":"y","passed":true,"problem":null,"max_abs_error":0.0,"relative_error":0.0,"mismatched":0,"elements":128}]},"benchmark":{"runtime":"onnxruntime","median_ms":0.026650000363588333,"p99_ms":0.03637799993157387,"throughput_qps":34819.06284914984,"iterations":10,"stable":false,"sampling_seconds":0.0013263780001580017,"mode":{"cuda_graph":false,"include_copies":false,"streams":1},"shapes":{"x":[4,64]},"inputs_digest":"82a85d0348990195","latency":{"min":0.025147000327706337,"median":0.026650000363588333,"mean":0.02871990017592907,"p90":0.0363290011882782,"p95":0.03637799993157387,"p99":0.03637799993157387,"max":0.03637799993157387,"variation":0.1429016385573718},"compute":{"min":0.025147000327706337,"median":0.026650000363588333,"mean":0.02871990017592907,"p90":0.0363290011882782,"p95":0.03637799993157387,"p99":0.03637799993157387,"max":0.03637799993157387,"variation":0.1429016385573718},"enqueue":null,"h2d":null,"d2h":null,"memory":null,"load_seconds":0.006054264000340481,"layers":[{"name":"project","ms":0.018,"mean_ms":0.018,"sources":[]}],"layer_iterations":5,"environment":{"host":"host","cpu":"AMD EPYC","runtime_version":"1.32.0","gpu":null,"gpu_uuid":null,"driver":null,"cuda":null,"sm_clock_mhz":null,"max_sm_clock_mhz":null,"memory_clock_mhz":null,"temperature_c":null,"power_w":null,"power_limit_w":null,"throttle_reasons":[],"other_processes":null},"warnings":["The median did not settle: samples vary by 14.3%. Measure for longer (--duration), or on a quieter machine."]},"support":null,"snapshots":null,"phases":[{"name":"Loading the model","depth":0,"start":0.0097,"end":0.0161},{"name":"Verifying","depth":0,"start":0.0168,"end":0.0313},{"name":"Measuring","depth":0,"start":0.0313,"end":0.0387},{"name":"Timing layers","depth":0,"start":0.0441,"end":0.0466}],"caches":[],"notes":[],"files":{"outputs":"4410f3619325960975504416d57c1e967d2719cbe789f18ee4d4cc5e9e3e5fc3"},"gpu_held":null}');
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
INSERT INTO "points" VALUES(1,'5f282c75bcbfed74','nightly','linear / onnxruntime',1.79820414733776092527e+09,'{"suite":"nightly","cell":"linear / onnxruntime","run_id":"5f282c75bcbfed74","at":"2026-12-25T13:09:07.337761Z","verdict":"new","rounds":[0.026650000363588333],"ms":0.026650000363588337,"interval_ms":[0.02321192878072778,0.03059730736245135],"toolchain":"onnxruntime 1.32.0","gpu":null}');
CREATE TABLE runs (
	seq INTEGER NOT NULL, 
	id VARCHAR NOT NULL, 
	kind VARCHAR NOT NULL, 
	name VARCHAR NOT NULL, 
	submitter VARCHAR NOT NULL, 
	created_at DOUBLE NOT NULL, 
	request JSON NOT NULL, 
	notes JSON NOT NULL, 
	decision JSON, 
	PRIMARY KEY (seq), 
	UNIQUE (id)
);
INSERT INTO "runs" VALUES(1,'6682024895db2c3e','submit','built','ci',1.79820413102145218843e+09,'{"label":"built"}','[]',NULL);
INSERT INTO "runs" VALUES(2,'9401ac15f59cda04','check','checked','ci',1.79820413384022569653e+09,'{"label":"checked"}','[]',NULL);
INSERT INTO "runs" VALUES(3,'e62fe45e8e65c58a','submit','measured','ci',1.79820413677087712284e+09,'{"runtime":"onnxruntime","warmup_ms":1.0,"iterations":10,"label":"measured"}','[]',NULL);
INSERT INTO "runs" VALUES(4,'a2d93821637aebdd','compare','e62fe45e (measured) against release (e62fe45e)','ci',1.79820414441067790984e+09,'{"baseline":"release (e62fe45e)","candidate":"e62fe45e (measured)","threshold":0.02}','[]','{"kind":"compare","id":"a2d93821637aebdd","verdict":"inconclusive","change":0.0,"interval":[-0.17744111178000174,0.21571842979410377],"reason":"The change, +0.0% (-17.7% to +21.6%), may be within the 2% threshold or beyond it. About 33 rounds a side would settle it. There are too few rounds to show their spread, so it comes mostly from a cautious default of 3%.","threshold":0.02,"baseline":{"label":"release (e62fe45e)","run_id":"e62fe45e8e65c58a","job_ids":["1824c136fa4a9981"],"rounds":[0.02939049992710352],"set_aside":{},"ms":0.029390499927103526,"interval_ms":[0.025598881119341742,0.033743720357856194],"build_seconds":null,"engine_bytes":null,"memory_bytes":null,"verified":true,"failure":null},"candidate":{"label":"e62fe45e (measured)","run_id":"e62fe45e8e65c58a","job_ids":["1824c136fa4a9981"],"rounds":[0.02939049992710352],"set_aside":{},"ms":0.029390499927103526,"interval_ms":[0.025598881119341742,0.033743720357856194],"build_seconds":null,"engine_bytes":null,"memory_bytes":null,"verified":true,"failure":null},"paired":false,"rounds_needed":33,"differences":[],"layers":[{"label":"project","baseline_layers":["project"],"candidate_layers":["project"],"baseline_ms":0.025,"candidate_ms":0.025,"share":0.0,"sources":[]}],"notes":["Both sides are the same measurement."]}');
INSERT INTO "runs" VALUES(5,'5f282c75bcbfed74','suite','nightly','ci',1.79820414733776068683e+09,'{"file":"s.toml","fingerprint":"0e4f0aeca065cdf40fee79e09a6aa19c21a072c3027583aef4c8e747e47fa516","cells":[{"name":"linear / onnxruntime","threshold":0.02}]}','[]','{"kind":"suite","id":"5f282c75bcbfed74","name":"nightly","cells":[{"name":"linear / onnxruntime","verdict":"new","reason":"It had no baseline, so this run becomes its baseline.","change":null,"interval":null,"ms":0.026650000363588337,"baseline_ms":null,"comparison":null}],"notes":[]}');
CREATE TABLE samples (
	job_id VARCHAR NOT NULL, 
	series VARCHAR NOT NULL, 
	milliseconds BLOB NOT NULL, 
	PRIMARY KEY (job_id, series), 
	FOREIGN KEY(job_id) REFERENCES jobs (id)
);
INSERT INTO "samples" VALUES('1824c136fa4a9981','compute',X'365B993D2103F93C23C0E93CAD8BDB3C205ED73CB6D7423D8EC8F73CB43DFA3C92CDD53C255BDD3C');
INSERT INTO "samples" VALUES('d94611ffc29543d2','compute',X'B071FD3CB8CD143D1078E03C3200D43C8BE2D53C1501CE3C8EAED23C1901153D213CDA3C1366DA3C');
CREATE TABLE schedules (
	name VARCHAR NOT NULL, 
	cron VARCHAR NOT NULL, 
	timezone VARCHAR NOT NULL, 
	file VARCHAR NOT NULL, 
	next_at DOUBLE NOT NULL, 
	reported BOOLEAN NOT NULL, 
	last_run_id VARCHAR, 
	last_error VARCHAR, 
	PRIMARY KEY (name)
);
CREATE TABLE workers (
	name VARCHAR NOT NULL, 
	pid INTEGER NOT NULL, 
	state VARCHAR NOT NULL, 
	offer JSON NOT NULL, 
	heartbeat_expires DOUBLE NOT NULL, 
	heartbeat_at DOUBLE NOT NULL, 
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
CREATE INDEX ix_jobs_cell_key ON jobs ((model || char(31) || "precision" || char(31) || coalesce(shapes, '') || char(31) || coalesce(gpu, '') || char(31) || coalesce(toolchain, runtime)), seq) WHERE median_ms IS NOT NULL;
CREATE VIEW trtq_jobs AS 
            SELECT j.seq, j.id AS job_id, j.run_id, r.name AS label, j.model, j.cell, j.round,
        j.runtime, j.toolchain, j."precision", j.shapes, j.gpu, j.worker, j.kind, j.status, j.attempts, r.submitter,
                strftime('%Y-%m-%dT%H:%M:%fZ', j.created_at, 'unixepoch') AS created_at, strftime('%Y-%m-%dT%H:%M:%fZ', j.started_at, 'unixepoch') AS started_at,
                strftime('%Y-%m-%dT%H:%M:%fZ', j.finished_at, 'unixepoch') AS finished_at,
                j.started_at - coalesce(parent.finished_at, j.created_at) AS wait_seconds,
                j.finished_at - j.started_at AS run_seconds,
                j.verified, j.median_ms, j.p99_ms, j.throughput_qps, j.engine_id, json_extract(j.outcome, '$.benchmark.iterations') AS iterations, json_extract(j.outcome, '$.benchmark.stable') AS stable, json_extract(j.outcome, '$.benchmark.mode.cuda_graph') AS cuda_graph, json_extract(j.outcome, '$.benchmark.mode.include_copies') AS include_copies, json_extract(j.outcome, '$.benchmark.mode.streams') AS streams, json_extract(j.outcome, '$.benchmark.environment.driver') AS driver, json_extract(j.outcome, '$.benchmark.memory.total') AS memory_bytes, json_extract(j.outcome, '$.engine.bytes') AS engine_bytes, json_extract(j.outcome, '$.engine.reused') AS engine_reused, json_extract(j.outcome, '$.engine.build_seconds') AS build_seconds,
                json_extract(j.error, '$.kind') AS error_kind, json_extract(j.error, '$.message') AS error_message
            FROM jobs j JOIN runs r ON r.id = j.run_id  LEFT JOIN jobs parent ON parent.id = j.depends_on;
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
CREATE VIEW trtq_runs AS 
            SELECT r.seq, r.id AS run_id, r.kind, r.name AS label, r.submitter,
                strftime('%Y-%m-%dT%H:%M:%fZ', r.created_at, 'unixepoch') AS created_at,
                (SELECT CASE
                    WHEN count(CASE WHEN j.status IN ('queued', 'running') THEN 1 END) > 0 THEN
                        CASE WHEN count(CASE WHEN j.status IN ('queued', 'skipped') THEN 1 END) = count(*)
                        THEN 'queued' ELSE 'running' END
                    WHEN count(CASE WHEN j.status IN ('failed') THEN 1 END) > 0 THEN 'failed'
                    WHEN count(CASE WHEN j.status IN ('cancelled') THEN 1 END) > 0 THEN 'cancelled'
                    WHEN count(CASE WHEN j.status IN ('succeeded') THEN 1 END) > 0 THEN 'succeeded'
                    WHEN count(*) = 0 AND r.decision IS NOT NULL THEN 'succeeded'
                    ELSE 'skipped' END
                FROM jobs j WHERE j.run_id = r.id) AS status,
                (SELECT count(*) FROM jobs j WHERE j.run_id = r.id) AS jobs,
                CASE WHEN r.decision IS NULL THEN NULL
        WHEN r.kind = 'suite' THEN CASE
            WHEN EXISTS (SELECT 1 FROM (SELECT 1) one CROSS JOIN json_each(r.decision, '$.cells') AS item WHERE json_extract(item.value, '$.verdict') IN ('slower', 'broken')) THEN 'regressed'
            WHEN EXISTS (SELECT 1 FROM (SELECT 1) one CROSS JOIN json_each(r.decision, '$.cells') AS item WHERE json_extract(item.value, '$.verdict') NOT IN ('same', 'faster')) THEN 'inconclusive'
            WHEN EXISTS (SELECT 1 FROM (SELECT 1) one CROSS JOIN json_each(r.decision, '$.cells') AS item WHERE json_extract(item.value, '$.verdict') IS NOT NULL) THEN 'passed' ELSE 'inconclusive' END
        WHEN r.kind = 'bisect' THEN CASE
            WHEN EXISTS (SELECT 1 FROM (SELECT 1) one CROSS JOIN json_each(r.decision, '$.probes') AS item WHERE json_extract(item.value, '$.outcome') = 'bad') THEN 'regressed'
            WHEN json_extract(r.decision, '$.suspects') <> '[]' THEN 'inconclusive' ELSE 'passed' END
        WHEN r.kind = 'locate' THEN CASE
            WHEN json_extract(r.decision, '$.first') IS NOT NULL THEN 'regressed'
            WHEN json_extract(r.decision, '$.conclusive') THEN 'passed' ELSE 'inconclusive' END
        WHEN r.kind = 'sweep' THEN CASE
            WHEN json_extract(r.decision, '$.winner') IS NULL THEN 'inconclusive' ELSE 'passed' END
        ELSE json_extract(r.decision, '$.verdict') END AS verdict,
                json_extract(r.decision, '$.change') AS change
            FROM runs r;
CREATE VIEW trtq_workers AS 
            SELECT w.name AS worker,
                CASE WHEN w.heartbeat_expires < ((julianday('now') - 2440587.5) * 86400.0) THEN 'offline'
                    WHEN w.state <> 'up' THEN w.state
                    WHEN EXISTS (SELECT 1 FROM jobs j WHERE j.status = 'running'
                        AND j.worker || '' = w.name) THEN 'busy'
                    ELSE 'idle' END AS state,
                json_extract(w.offer, '$.host') AS host, json_extract(w.offer, '$.gpu.name') AS gpu, json_extract(w.offer, '$.gpu.driver') AS driver,
                strftime('%Y-%m-%dT%H:%M:%fZ', w.heartbeat_at, 'unixepoch') AS heartbeat_at
            FROM workers w;
COMMIT;

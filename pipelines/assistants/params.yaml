# The parser's `params` are settings of lk.train. A baseline keeps, of the values in each of its
# lists, the one that is best on validation rows.
systems:
  default: {tool: parser, params: {}}
  sentence_tagger: {tool: parser, params: {network: sentence_tagger}}
  tfidf:
    tool: tfidf
    params: {gram_sizes: [[1, 3], [2, 5]], inverse_penalties: [10, 100]}
  setfit:
    tool: setfit
    params:
      encoder: sentence-transformers/all-MiniLM-L6-v2
      training: &training {batch_size: 16, num_iterations: 20, max_steps: 200, body_learning_rate: 0.00002}
      inverse_penalties: [1, 10, 100]
  setfit_multilingual:
    tool: setfit
    params:
      encoder: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
      training: *training
      inverse_penalties: [1, 10, 100]

# These slow systems get only the first sample.
run_once: [setfit_multilingual]

# `data` is a named data set, or lies in LORAS_DATA_DIR. Each sample draws other training rows.
tasks:
  banking77:
    {title: "BANKING77, 10 an intent", data: banking77, rows_an_intent: 10, samples: 3, systems: &english [default, setfit, tfidf]}
  clinc150:
    {title: "CLINC150, 10 an intent", data: clinc150, rows_an_intent: 10, samples: 3, systems: *english}
  snips_300:
    {title: "SNIPS, 300 rows", data: snips, rows: 300, samples: 3, systems: [default, sentence_tagger, setfit, tfidf]}
  navigation_100:
    {title: "TOPv2 navigation, 100 rows", data: topv2/navigation, rows: 100, samples: 3, systems: [default]}
  snips:
    {title: "SNIPS, all rows", data: snips, samples: 1, systems: [default, sentence_tagger, tfidf]}
  atis:
    {title: "ATIS, all rows", data: atis, samples: 1, systems: [default, sentence_tagger, tfidf]}
  massive_en:
    {title: "MASSIVE English, 1,000 rows", data: massive/en-US.jsonl, rows: 1000, samples: 3, systems: [default, sentence_tagger, setfit, tfidf]}
  massive_de:
    {title: "MASSIVE German, 1,000 rows", data: massive/de-DE.jsonl, rows: 1000, samples: 3, systems: &other [default, sentence_tagger, setfit_multilingual, tfidf]}
  massive_ja:
    {title: "MASSIVE Japanese, 1,000 rows", data: massive/ja-JP.jsonl, rows: 1000, samples: 3, systems: *other}
  massive_ko:
    {title: "MASSIVE Korean, 1,000 rows", data: massive/ko-KR.jsonl, rows: 1000, samples: 3, systems: *other}

# The span parser's default is the method that does best here, on the tasks' validation rows.
smoothing:
  tasks: [snips_300]
  seeds: 3
  settings: {marks: 0}
  methods:
    none: {smoothing: none}
    uniform: {smoothing: uniform}
    loras: {smoothing: loras}
    boundary: {smoothing: none, boundary_alpha: 0.1}
    annealed: {smoothing: uniform, boundary_alpha: 0.1, final_alpha: 0.005}

# Each case is a number of test rows to choose a threshold on, and the precision to ask for.
thresholds:
  tasks: [banking77, clinc150]
  cases: [[300, 0.9], [300, 0.95], [1000, 0.95], [1000, 0.98]]

module example.com/wordcount

go 1.21

require (
	example.com/plural v1.0.0
	example.com/wordkit v0.1.0
)

replace (
	example.com/plural v1.0.0 => ./third_party/plural-v1.0.0
	example.com/wordkit v0.1.0 => ./third_party/wordkit-v0.1.0
	example.com/wordkit v0.2.0 => ./third_party/wordkit-v0.2.0
)

package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// traces exports spans over OTLP/HTTP. The zero value exports none.
type traces struct{ sdk *sdktrace.TracerProvider }

// startTraces exports if OpenTelemetry's standard variables name an endpoint or the exporter.
func startTraces(ctx context.Context) (traces, error) {
	exporter := os.Getenv("OTEL_TRACES_EXPORTER")
	wanted := exporter+os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")+os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") != ""
	if !wanted || exporter != "" && exporter != "otlp" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return traces{}, nil
	}
	otlp, err := otlptracehttp.New(ctx)
	if err != nil {
		return traces{}, fmt.Errorf("OTEL_EXPORTER_OTLP_ENDPOINT: %w", err)
	}
	service, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "hookonce")), resource.WithFromEnv())
	if err != nil {
		return traces{}, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	return traces{sdktrace.NewTracerProvider(sdktrace.WithBatcher(otlp), sdktrace.WithResource(service))}, nil
}

func (t traces) provider() trace.TracerProvider {
	if t.sdk == nil {
		return nil
	}
	return t.sdk
}

// flush exports the finished spans before the process ends or Lambda freezes it. A collector that
// is down may cost spans, and at most a second.
func (t traces) flush(ctx context.Context) {
	if t.sdk != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = t.sdk.ForceFlush(ctx)
	}
}

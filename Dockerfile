# An image that runs `hookonce serve`. docs/deploy.md gives its environment and its IAM policy.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -tags deploy -trimpath -pgo=cmd/hookonce/cpu.pgo -ldflags '-s -w' -o /hookonce ./cmd/hookonce

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /hookonce /hookonce
EXPOSE 8080
ENTRYPOINT ["/hookonce"]
CMD ["serve"]

// Tracks hands over WebSocket, in Unity's axes. In Unity, add this file to a project and await Track for each frame.
// Elsewhere:  mcs -r:System.Runtime.Serialization HandvoxClient.cs
//             mono HandvoxClient.exe "ws://127.0.0.1:8000/v1/track?fx=476&fy=476&cx=319.5&cy=239.5" frame.png
// With colour, the last argument is frame.png,picture.jpg.
using System;
using System.IO;
using System.Net.WebSockets;
using System.Runtime.Serialization.Json;
using System.Threading;
using System.Threading.Tasks;

public class OpenXRHand { public float[][] positions; public float[][] rotations; public float[] radii; }
public class TrackedHand { public int id; public string side; public OpenXRHand openxr; }
public class Refusal { public string code; public string message; }
public class TrackResult { public long frame; public TrackedHand[] hands; public Refusal error; }

public class HandvoxClient : IDisposable
{
    readonly ClientWebSocket socket = new ClientWebSocket();
    readonly DataContractJsonSerializer json = new DataContractJsonSerializer(typeof(TrackResult));
    readonly byte[] buffer = new byte[16384];

    // The URL holds the intrinsics and, for raw ushort pixels, width and height.
    public Task Connect(string url, string apiKey = null)
    {
        if (apiKey != null) socket.Options.SetRequestHeader("Authorization", "Bearer " + apiKey);
        return socket.ConnectAsync(new Uri(url + "&openxr=true&axes=unity&with_color=true"), CancellationToken.None);
    }

    // Send the newest frame once the last has been answered, and lag cannot build up.
    // The picture, if there is one, is aligned to the depth: a JPEG, a PNG, or raw RGB of the depth's size.
    public async Task<TrackResult> Track(byte[] frame, byte[] picture = null)
    {
        foreach (var half in new[] { frame, picture ?? new byte[0] })
            await socket.SendAsync(new ArraySegment<byte>(half), WebSocketMessageType.Binary, true, CancellationToken.None);
        var message = new MemoryStream();
        WebSocketReceiveResult part;
        do
        {
            part = await socket.ReceiveAsync(new ArraySegment<byte>(buffer), CancellationToken.None);
            if (part.MessageType == WebSocketMessageType.Close) throw new IOException("handvox closed the stream");
            message.Write(buffer, 0, part.Count);
        } while (!part.EndOfMessage);
        message.Position = 0;
        var result = (TrackResult)json.ReadObject(message);
        if (result.error != null) throw new IOException(result.error.message);
        return result;
    }

    public void Dispose() { socket.Dispose(); }

#if !UNITY_5_3_OR_NEWER
    static void Main(string[] args)
    {
        using (var client = new HandvoxClient())
        {
            client.Connect(args[0], Environment.GetEnvironmentVariable("HANDVOX_API_KEY")).Wait();
            for (int i = 1; i < args.Length; i++)
            {
                var files = Array.ConvertAll(args[i].Split(','), File.ReadAllBytes);
                foreach (var hand in client.Track(files[0], files.Length > 1 ? files[1] : null).Result.hands)
                    // In Unity: joint.SetLocalPositionAndRotation(new Vector3(p[0], p[1], p[2]), new Quaternion(q[0], q[1], q[2], q[3]))
                    Console.WriteLine("{0} {1} wrist {2}", hand.side, hand.id, string.Join(" ", hand.openxr.positions[1]));
            }
        }
    }
#endif
}
